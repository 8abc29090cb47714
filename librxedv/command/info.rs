// SPDX-License-Identifier: GPL-2.0

//! `rxedv info`: a device's facts, for people and as JSON.

#![forbid(unsafe_code)]

use std::{
    collections::BTreeMap,
    io::Write, //
};

use anyhow::{
    Context,
    Result, //
};
use rxedv::sys;
use serde_json::{
    json,
    Value, //
};

use crate::verbs::{
    Device,
    Facts, //
};

fn atomic_cap(facts: &Facts) -> &'static str {
    match facts.atomic_cap {
        sys::IBV_ATOMIC_GLOB => "glob",
        sys::IBV_ATOMIC_HCA => "hca",
        _ => "none",
    }
}

/// Returns each operation with its sizes in bytes.
fn pci_atomics(facts: &Facts) -> [(&'static str, Vec<usize>); 3] {
    let sizes = |mask: u16| {
        let all = [
            (sys::IBV_PCI_ATOMIC_OPERATION_4_BYTE_SIZE_SUP, 4),
            (sys::IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP, 8),
            (sys::IBV_PCI_ATOMIC_OPERATION_16_BYTE_SIZE_SUP, 16),
        ];
        let offered = all
            .into_iter()
            .filter(|(bit, _)| u32::from(mask) & bit != 0);
        offered.map(|(_, size)| size).collect()
    };
    let masks = &facts.pci_atomics;
    [
        ("fetch_add", sizes(masks.fetch_add)),
        ("swap", sizes(masks.swap)),
        ("compare_swap", sizes(masks.compare_swap)),
    ]
}

/// Writes rising numbers as `taskset` takes them: `0-3,6`.
fn ranges(numbers: &[usize]) -> String {
    let runs = numbers
        .chunk_by(|this, next| this + 1 == *next)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    runs.collect::<Vec<_>>().join(",")
}

fn text(name: &str, facts: &Facts) -> String {
    let mut lines = vec![
        name.to_owned(),
        format!("  version:       {}", facts.firmware),
        format!(
            "  engines:       {} (CPUs {})",
            facts.engines.len(),
            ranges(&facts.engines)
        ),
        format!("  atomic_cap:    {}", atomic_cap(facts)),
    ];
    lines.extend(pci_atomics(facts).map(|(operation, sizes)| {
        let sizes = match sizes.is_empty() {
            true => "none".to_owned(),
            false => format!("{} bytes", ranges(&sizes)),
        };
        format!("  {:15}{sizes}", format!("{operation}:"))
    }));
    lines.join("\n")
}

fn json(name: &str, facts: &Facts) -> Value {
    json!({
        "name": name,
        "version": facts.firmware,
        "engines": facts.engines,
        "atomic_cap": atomic_cap(facts),
        "pci_atomic_caps": BTreeMap::from(pci_atomics(facts)),
    })
}

pub fn run(out: &mut impl Write, wanted: Option<&str>, as_json: bool) -> Result<()> {
    let (mut texts, mut objects) = (Vec::new(), Vec::new());
    // A script gets an empty array where there is no device.
    for device in Device::open_all(wanted, as_json)? {
        let name = &device.name;
        let facts = device
            .facts()
            .with_context(|| format!("cannot query {name}"))?;
        texts.push(text(name, &facts));
        objects.push(json(name, &facts));
    }
    match as_json {
        true => writeln!(out, "{}", Value::from(objects)),
        false => writeln!(out, "{}", texts.join("\n\n")),
    }?;
    Ok(())
}
