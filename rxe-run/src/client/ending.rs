// SPDX-License-Identifier: GPL-2.0

//! How a client ends, and what it says then.

use std::{
    io::{
        self,
        Write, //
    },
    os::unix::process::ExitStatusExt,
    panic,
    process::{
        self,
        ExitStatus, //
    },
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{
    anyhow,
    Result, //
};
use nix::sys::resource::{
    setrlimit,
    Resource, //
};

use crate::{
    protocol::{
        FAILED,
        TIMED_OUT, //
    },
    sys,
};

pub enum Ending {
    Exited(u8),
    /// By this signal.
    Killed(i32),
    /// The command has failed on a node that was out of memory.
    OutOfMemory(Box<Ending>),
    TimedOut(Duration),
    /// With this status, for this reason.
    Failed(u8, String),
}

impl Ending {
    pub(super) fn of(status: ExitStatus, out_of_memory: bool) -> Self {
        let ending = match status.signal() {
            Some(number) => Self::Killed(number),
            None => Self::Exited(status.code().map_or(FAILED, |code| code as u8)),
        };
        match out_of_memory {
            true => Self::OutOfMemory(Box::new(ending)),
            false => ending,
        }
    }

    fn exit(self) -> ! {
        let status = match self {
            Self::Exited(status) => status,
            Self::Killed(number) => {
                // A core file of this process would only replace the command's.
                let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
                sys::take_default_action(number);
                // The first process of a container outlives the signals that it sends itself.
                128 + number as u8
            }
            Self::OutOfMemory(ending) => {
                complain("a process was killed for lack of memory: raise --memory");
                ending.exit()
            }
            Self::TimedOut(timeout) => {
                let time = humantime::format_duration(timeout);
                complain(&format!("timed out after {time}"));
                TIMED_OUT
            }
            Self::Failed(status, why) => {
                complain(&why);
                status
            }
        };
        process::exit(status.into())
    }
}

/// Runs `program`, and ends this process as it says.
pub fn run_program(program: impl FnOnce() -> Result<Ending>) -> ! {
    // `std` panics if the host allows no more threads.
    panic::set_hook(Box::new(|panic| {
        let _ = io::stderr().write_all(line(&panic.to_string()).as_bytes());
        process::exit(FAILED.into())
    }));
    let failed = |error: anyhow::Error| Ending::Failed(FAILED, format!("{error:#}"));
    program().unwrap_or_else(failed).exit()
}

/// Parses the command line. A mistake in it becomes an error of one line.
pub fn parse_arguments<T: clap::Parser>() -> Result<T> {
    T::try_parse().map_err(|error| {
        if !error.use_stderr() {
            error.exit()
        }
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim);
        let useful = |line: &&str| !line.is_empty() && !line.starts_with("tip: to pass");
        let lines: Vec<_> = lines
            .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
            .filter(useful)
            .collect();
        anyhow!(lines.join(" ").replace(" tip:", ";"))
    })
}

/// Prints one line on standard error, unless that is stuck.
pub fn complain(text: &str) {
    let (done, written) = mpsc::channel();
    let line = line(text);
    thread::spawn(move || done.send(io::stderr().write_all(line.as_bytes())));
    let _ = written.recv_timeout(super::GRACE);
}

fn line(text: &str) -> String {
    format!("rxe-run: {}\n", text.replace('\n', " "))
}
