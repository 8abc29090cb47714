// SPDX-License-Identifier: GPL-2.0

//! The command line. `man/rxedv.1` says the same at more length.

#![forbid(unsafe_code)]

use std::{
    ffi::OsString,
    num::ParseIntError, //
};

use clap::{
    builder::PossibleValuesParser,
    ArgAction,
    Args,
    Parser,
    Subcommand, //
};
use rxedv::Fault;

const FAULTS: &str = "\
Faults:
  Packets    drop, duplicate, corrupt, reorder, delay=TIME
  Requests   rnr, remote-access, invalid-request, remote-operation
  Objects    qp-fatal, cq-overrun, port-down[=TIME], device-fatal, enomem
  Timing     late-fetch[=TIME]

After a fault comes when it strikes: a share (drop=1%), the Nth occasion (drop=3rd), or all.

Examples:
  sudo rxedv inject rxe0 drop=1% delay=2ms seed=7
  sudo rxedv inject rxe0 --qp 17 remote-access=3rd
  sudo rxedv inject rxe0 list
  sudo rxedv inject rxe0 clear
  rxedv inject rxe0 enomem=2nd,mr -- ./my-test";

/// Show the devices of the Rust Soft-RoCE driver, inject faults, and explain failures.
#[derive(Parser)]
#[command(
    name = "rxedv",
    version,
    disable_version_flag = true,
    propagate_version = true
)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// Print JSON
    #[arg(short, long, global = true)]
    pub json: bool,

    /// Print version
    #[arg(short = 'V', long, global = true, action = ArgAction::Version)]
    version: (),

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the capabilities and engines of a device
    #[command(display_name = "rxedv")]
    Info {
        /// By default, every device of the Rust rxe driver
        device: Option<String>,
    },
    /// Make faults happen, or list or clear their rules
    #[command(display_name = "rxedv", after_help = FAULTS)]
    Inject(Inject),
    /// Print the recent failures of verbs and requests, with their reasons
    #[command(display_name = "rxedv")]
    Why {
        /// By default, every device of the Rust rxe driver
        device: Option<String>,
        /// Go on printing failures as they happen
        #[arg(short, long)]
        follow: bool,
    },
    /// Print the script with which a shell completes this command
    #[command(display_name = "rxedv")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Inject {
    /// A device of the Rust rxe driver, such as rxe0
    pub device: String,

    /// The faults, or "list" or "clear"
    #[arg(value_name = "FAULT", required = true)]
    pub faults: Vec<String>,

    /// Only for the QP with this number
    #[arg(long, value_name = "N", value_parser = number, group = "target")]
    pub qp: Option<u32>,

    /// Only for the objects of this process
    #[arg(long, value_name = "P", value_parser = pid, group = "target")]
    pub pid: Option<u32>,

    /// Strike the same share as another run with this seed
    #[arg(long, value_name = "N")]
    pub seed: Option<String>,

    /// Run this, with the faults only for its own objects; that needs no privileges
    #[arg(last = true, value_name = "COMMAND", group = "target")]
    pub program: Vec<OsString>,
}

/// The pingpong programs and perftest print QP numbers in hexadecimal.
fn number(text: &str) -> Result<u32, ParseIntError> {
    let text = text.trim().to_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    }
}

fn pid(text: &str) -> Result<u32, ParseIntError> {
    text.trim().parse().map(std::num::NonZeroU32::get)
}

/// Returns `command` with the names of the faults as the values to offer.
pub fn for_completion(command: clap::Command) -> clap::Command {
    let words = PossibleValuesParser::new(Fault::names().chain(["list", "clear"]));
    command.mut_subcommand("inject", |inject| {
        // `mut_arg` would change the order of the arguments.
        inject.mut_args(|argument| match argument.get_id() == "faults" {
            true => argument.value_parser(words.clone()),
            false => argument,
        })
    })
}
