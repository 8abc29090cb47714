// SPDX-License-Identifier: GPL-2.0

//! The `rxedv` command. `man/rxedv.1` describes it.

mod arguments;
mod info;
mod inject;
mod verbs;
mod why;

use std::{
    io::{
        self,
        Write, //
    },
    process::ExitCode,
};

use anyhow::Result;
use arguments::{
    Arguments,
    Command, //
};
use clap::{
    CommandFactory,
    Parser, //
};

fn run(Arguments { json, command, .. }: Arguments) -> Result<()> {
    let out = &mut io::stdout();
    match command {
        Command::Info { device } => info::run(out, device.as_deref(), json),
        Command::Inject(request) => inject::run(out, request, json),
        Command::Why { device, follow } => why::run(out, device.as_deref(), follow, json),
        Command::Completions { shell } => {
            // The generator would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut arguments::for_completion(Arguments::command()),
                "rxedv",
                &mut script,
            );
            Ok(out.write_all(&script)?)
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if kind != Some(io::ErrorKind::BrokenPipe) {
        eprintln!("rxedv: {error:#}");
    }
    ExitCode::from(if error.is::<inject::Misuse>() { 2 } else { 1 })
}
