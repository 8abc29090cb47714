// SPDX-License-Identifier: GPL-2.0

//! `rxedv inject`: adding, listing and clearing rules.

#![forbid(unsafe_code)]

use std::{
    fmt,
    io::Write,
    os::unix::process::CommandExt,
    process::Command, //
};

use anyhow::{
    anyhow,
    bail,
    Result, //
};
use rxedv::{
    sys,
    Fault,
    Faults,
    Target, //
};
use serde_json::{
    json,
    Value, //
};

use crate::{
    arguments::Inject,
    verbs::Device, //
};

/// A mistake in the arguments.
#[derive(Debug)]
pub struct Misuse(String);

impl fmt::Display for Misuse {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

fn list(out: &mut impl Write, device: &Device, only: Target, as_json: bool) -> Result<()> {
    let (mut id, mut objects) = (0, Vec::new());
    while let Some(rule) = device.driver.next_rule(id)? {
        id = rule.id;
        let target = Target::new(rule.target.kind, rule.target.number);
        let Some(target) = target.filter(|target| only == Target::Device || only == *target) else {
            continue;
        };
        let (fault, over) = (Fault(rule.fault), rule.flags & sys::RXEDV_RULE_OVER != 0);
        let sys::rxedv_rule {
            seed,
            occasions,
            hits,
            ..
        } = rule;
        if as_json {
            let number = |kind| (rule.target.kind == kind).then_some(rule.target.number);
            objects.push(json!({
                "fault": fault.to_string(),
                "pid": number(sys::RXEDV_TARGET_PROCESS),
                "qp": number(sys::RXEDV_TARGET_QP),
                "seed": seed,
                "occasions": occasions,
                "hits": hits,
                "over": over,
            }));
        } else {
            let seed = if fault.is_random() {
                format!(" seed={seed}")
            } else {
                String::new()
            };
            let over = if over { ", and is over" } else { "" };
            writeln!(
                out,
                "{target}: {fault}{seed} has struck {hits} of {occasions}{over}"
            )?;
        }
    }
    if as_json {
        writeln!(out, "{}", Value::from(objects))?;
    }
    Ok(())
}

pub fn run(out: &mut impl Write, request: Inject, as_json: bool) -> Result<()> {
    let target = match (request.qp, request.pid) {
        (Some(number), _) => Target::Qp(number),
        (_, Some(number)) => Target::Process(number),
        // The program takes over this process, and so its rules.
        _ if !request.program.is_empty() => Target::Process(0),
        _ => Target::Device,
    };
    let (mut name, mut text) = (request.device, request.faults.join(" "));
    if matches!(name.as_str(), "list" | "clear")
        && request.faults.len() == 1
        && text.parse::<Faults>().is_err()
    {
        // Many commands have their verb first.
        (name, text) = (text, name);
    }
    let open = || anyhow::Ok(Device::open_all(Some(&name), false)?.remove(0));
    match text.trim() {
        "list" | "clear" if !request.program.is_empty() => {
            bail!(Misuse(format!("{text} takes no command")))
        }
        "list" => return list(out, &open()?, target, as_json),
        "clear" => return Ok(open()?.driver.clear(target)?),
        _ => {}
    }
    let seed = request.seed.map(|seed| format!(" seed={seed}"));
    let faults: Faults = (text + &seed.unwrap_or_default()).parse().map_err(Misuse)?;
    open()?.driver.inject(target, &faults)?;
    if faults.seed_is_drawn {
        eprintln!("rxedv: to repeat these faults, add seed={}", faults.seed);
    }
    let Some((program, arguments)) = request.program.split_first() else {
        return Ok(());
    };
    let error = Command::new(program).args(arguments).exec();
    Err(anyhow!("cannot run {program:?}: {error}"))
}
