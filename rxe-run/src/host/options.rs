// SPDX-License-Identifier: GPL-2.0

//! The command line. `man/rxe-run.1` says the same at more length.

use std::{
    ffi::OsString,
    path::PathBuf,
    time::Duration, //
};

use anyhow::{
    anyhow,
    ensure,
    Result, //
};
use rxedv::{
    sys,
    Fault,
    Faults, //
};

use super::units;

const MORE_HELP: &str = "\
The nodes are node1, node2, ..., with the addresses 10.0.0.N and fd00::N. The command runs on
node1. Each node has the device rxe0, whose GID 1 is its IPv4 address and GID 2 its IPv6 one.
Inside, /run/rxe-run/hosts lists the nodes, and /run/rxe-run/rsh NODE COMMAND works like ssh.

Exit status: the command's, or 124 after --timeout, 125 if rxe-run itself fails, 126 if the
command cannot be run, and 127 if it is not found.

Examples:
  rxe-run -- ibv_devinfo
  rxe-run --loss 1% --pcap test.pcap -- ./my-tests
  rxe-run --inject remote-access=3rd --explain -- ./my-tests
  rxe-run --nodes 4 -- mpirun --hostfile /run/rxe-run/hosts \\
      --prtemca plm_ssh_agent /run/rxe-run/rsh ./my-job

See rxe-run(1) for the rest.";

/// Run a command with an RDMA device, without root or a kernel module.
///
/// The command runs in a User-Mode Linux kernel that holds the Soft-RoCE driver. It has your files,
/// folder, environment and user, and no network but the one between the nodes.
#[derive(clap::Parser)]
#[command(name = "rxe-run", version, after_help = MORE_HELP, args_override_self = true)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// Start this many nodes on one switch, up to 64
    #[arg(
        long,
        value_name = "N",
        default_value = "1",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = units::count::<1, 64, u8>)]
    pub nodes: u8,

    /// Give each node this much memory, as in 512M or 2GiB
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "2G",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = units::memory)]
    pub memory: u64,

    /// Give each node this many CPUs, up to 64; programs that poll want one each
    #[arg(
        long,
        value_name = "N",
        default_value = "1",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = units::count::<1, 64, u8>)]
    pub cpus: u8,

    /// End the command after this time, as in 90s or 10m
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = units::timeout)]
    pub timeout: Option<Duration>,

    /// Run the command as root of the nodes; on your files it still has only your rights
    #[arg(long)]
    pub root: bool,

    /// Write the messages of the nodes' kernels to this file
    #[arg(long, value_name = "FILE")]
    pub kernel_log: Option<PathBuf>,

    /// Lose this share of the packets, at random, as in 1%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true, value_parser = units::share)]
    #[arg(help_heading = "Links")]
    pub loss: Option<f64>,

    /// Delay each packet by this time, each way, as in 5ms
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = units::delay)]
    #[arg(help_heading = "Links")]
    pub delay: Option<Duration>,

    /// Limit each link to this rate, each way, as in 100Mbit or 1Gb/s
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, value_parser = units::rate)]
    #[arg(help_heading = "Links")]
    pub rate: Option<u64>,

    /// Use this Ethernet MTU, from 1280 to 9216
    #[arg(
        long,
        value_name = "BYTES",
        default_value = "1500",
        allow_negative_numbers = true
    )]
    #[arg(value_parser = units::count::<1280, 9216, u16>, help_heading = "Links")]
    pub mtu: u16,

    /// Record each packet that a node sends in this file, for Wireshark
    #[arg(long, value_name = "FILE", help_heading = "Links")]
    pub pcap: Option<PathBuf>,

    /// Inject faults into each node's device, as in drop=1%, rnr=3rd or late-fetch
    #[arg(long, value_name = "FAULTS", help_heading = "Testing")]
    inject: Vec<String>,

    /// Print why verbs and requests fail, as it happens
    #[arg(long, help_heading = "Testing")]
    pub explain: bool,

    /// The command and its arguments; on a terminal, your shell by default
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Options {
    /// Returns the faults of all `--inject` options.
    pub fn faults(&self) -> Result<Option<Faults>> {
        let parse = || self.inject.join(" ").parse::<Faults>();
        let faults = (!self.inject.is_empty()).then(parse).transpose();
        let faults = faults.map_err(|why| anyhow!("--inject: {why}"))?;
        for Fault(fault) in faults.iter().flat_map(|faults| &faults.faults) {
            ensure!(
                (fault.kind, fault.when) != (sys::RXEDV_FAULT_QP_FATAL, sys::RXEDV_WHEN_AT_ONCE),
                "--inject: there is no QP yet, so name a completion, as in qp-fatal=100th"
            );
        }
        Ok(faults)
    }

    /// Returns whether RoCE packets of the only node to itself must go through the switch, for the
    /// link options to have any effect.
    pub fn hairpin(&self) -> bool {
        let shaped = self.loss.is_some() || self.delay.is_some() || self.rate.is_some();
        self.nodes == 1 && (shaped || self.pcap.is_some())
    }
}
