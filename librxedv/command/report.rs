// SPDX-License-Identifier: GPL-2.0

//! Setting a device's facts out, for people and as JSON.

#![forbid(unsafe_code)]

use rxedv::sys;

use crate::verbs::Facts;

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

pub fn text(name: &str, facts: &Facts) -> String {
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

fn quoted(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn json(name: &str, facts: &Facts) -> String {
    let atomics =
        pci_atomics(facts).map(|(operation, sizes)| format!("\"{operation}\": {sizes:?}"));
    let members = [
        format!("\"name\": {}", quoted(name)),
        format!("\"version\": {}", quoted(&facts.firmware)),
        format!("\"engines\": {:?}", facts.engines),
        format!("\"atomic_cap\": {}", quoted(atomic_cap(facts))),
        format!("\"pci_atomic_caps\": {{{}}}", atomics.join(", ")),
    ];
    format!("{{{}}}", members.join(", "))
}
