// SPDX-License-Identifier: GPL-2.0

//! `rxedv why`: the recent failures, for people and as JSON.

#![forbid(unsafe_code)]

use std::{
    io::Write,
    thread,
    time::{
        Duration,
        UNIX_EPOCH, //
    },
};

use anyhow::{
    Context,
    Result, //
};
use rxedv::Failure;
use serde_json::{
    json,
    Value, //
};

use crate::verbs::Device;

fn time(failure: &Failure) -> String {
    let time = UNIX_EPOCH + Duration::from_nanos(failure.0.time_ns);
    humantime::format_rfc3339_millis(time).to_string()
}

fn json(device: &Device, failure: &Failure) -> Value {
    let Failure(raw) = failure;
    let unless_zero = |number: u32| (number != 0).then_some(number);
    json!({
        "device": device.name,
        "sequence": raw.sequence,
        "time": time(failure),
        "pid": unless_zero(raw.pid),
        "process": Some(failure.process()).filter(|name| !name.is_empty()),
        "qp": unless_zero(raw.qp_num),
        "errno": unless_zero(raw.error),
        "status": unless_zero(raw.status),
        "wr_id": (raw.status != 0).then_some(raw.wr_id),
        "rule": failure.rule(),
        "message": failure.message(),
    })
}

pub fn run(out: &mut impl Write, wanted: Option<&str>, follow: bool, as_json: bool) -> Result<()> {
    let devices = Device::open_all(wanted, false)?;
    let mut positions = vec![0; devices.len()];
    loop {
        let mut found = Vec::new();
        for (device, after) in devices.iter().zip(&mut positions) {
            let new = device.driver.new_failures(after);
            let new = new.with_context(|| format!("cannot read from {}", device.name))?;
            found.extend(new.into_iter().map(|failure| (device, failure)));
        }
        found.sort_by_key(|(_, failure)| failure.0.time_ns);
        if as_json && !follow {
            let objects = found.iter().map(|(device, failure)| json(device, failure));
            return Ok(writeln!(out, "{}", objects.collect::<Value>())?);
        }
        for (device, failure) in &found {
            match as_json {
                true => writeln!(out, "{}", json(device, failure)),
                false => writeln!(out, "{} {} {failure}", time(failure), device.name),
            }?;
        }
        if !follow {
            if found.is_empty() {
                eprintln!("rxedv: no failure that you may see is on record; see rxedv(1)");
            }
            return Ok(());
        }
        thread::sleep(Failure::POLL_INTERVAL);
    }
}
