// SPDX-License-Identifier: GPL-2.0

//! The `rxedv` command: its arguments, and which devices it reports on.

mod report;
mod verbs;

use std::{
    env,
    io::{
        self,
        Write, //
    },
    process::ExitCode,
};

use verbs::Device;

const USAGE: &str = "\
Usage: rxedv info [--json] [DEVICE]

Prints the capabilities and engines of DEVICE, or of every device of the Rust rxe driver.";

enum Request {
    Print(&'static str),
    Info { json: bool, device: Option<String> },
}

fn parse(arguments: impl Iterator<Item = String>) -> Result<Request, String> {
    let (mut json, mut words) = (false, Vec::new());
    for argument in arguments {
        match argument.as_str() {
            "-h" | "--help" => return Ok(Request::Print(USAGE)),
            "-V" | "--version" => {
                return Ok(Request::Print(concat!("rxedv ", env!("RXEDV_VERSION"))))
            }
            "-j" | "--json" => json = true,
            option if option.starts_with('-') => return Err(format!("unknown option {option}")),
            _ => words.push(argument),
        }
    }
    match words.first().map(String::as_str) {
        Some("help") => Ok(Request::Print(USAGE)),
        Some("info") if words.len() <= 2 => Ok(Request::Info {
            json,
            device: words.into_iter().nth(1),
        }),
        Some("info") => Err("info takes one device at most".to_owned()),
        Some(other) => Err(format!("unknown command {other}")),
        None => Err("a command is needed".to_owned()),
    }
}

fn info(json: bool, wanted: Option<&str>) -> Result<String, String> {
    let devices = Device::all().map_err(|error| format!("cannot list the devices: {error}"))?;
    let names: Vec<_> = devices.iter().map(Device::name).collect();
    let known = match names.is_empty() {
        true => "there are no RDMA devices".to_owned(),
        false => format!("the known devices are {}", names.join(", ")),
    };
    // `rdma link` shows a device with its port.
    let wanted = wanted.map(|name| name.trim().trim_end_matches("/1"));
    let mut reports = Vec::new();
    for (device, name) in devices.iter().zip(&names) {
        if wanted.is_some_and(|wanted| wanted != name) {
            continue;
        }
        match device.facts() {
            Ok(facts) if json => reports.push(report::json(name, &facts)),
            Ok(facts) => reports.push(report::text(name, &facts)),
            Err(error) if error.raw_os_error() != Some(rxedv::sys::EOPNOTSUPP as i32) => {
                return Err(format!("cannot query {name}: {error}"))
            }
            Err(_) if wanted.is_some() => {
                return Err(format!("{name} is not a device of the Rust rxe driver"))
            }
            Err(_) => {}
        }
    }
    match wanted {
        Some(name) if reports.is_empty() => Err(format!("no device is called {name}; {known}")),
        _ if json => Ok(format!("[{}]", reports.join(", "))),
        _ if reports.is_empty() => Err(format!("no device is of the Rust rxe driver; {known}")),
        _ => Ok(reports.join("\n\n")),
    }
}

fn main() -> ExitCode {
    let arguments = env::args_os().skip(1);
    let output = match parse(arguments.map(|argument| argument.to_string_lossy().into_owned())) {
        Ok(Request::Print(text)) => Ok(text.to_owned()),
        Ok(Request::Info { json, device }) => info(json, device.as_deref()),
        Err(complaint) => {
            eprintln!("rxedv: {complaint}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    match output
        .and_then(|text| writeln!(io::stdout(), "{text}").map_err(|error| error.to_string()))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(complaint) => {
            eprintln!("rxedv: {complaint}");
            ExitCode::FAILURE
        }
    }
}
