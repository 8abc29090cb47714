// SPDX-License-Identifier: GPL-2.0

//! The `rxe-run` command: starts the nodes, runs the command on the first, and removes them.

mod cluster;
mod diagnosis;
mod kernel;
mod options;
mod provider;
mod switch;
mod units;

use std::{
    io::{
        self,
        IsTerminal, //
    },
    time::{
        Duration,
        Instant, //
    },
};

use anyhow::{
    ensure,
    Context,
    Result, //
};
use cluster::{
    Cluster,
    Records, //
};
use options::Options;

use crate::client::{
    self,
    Caller,
    Ending,
    Event,
    Events,
    GRACE, //
};

/// How long the nodes may take to start or to shut down. Each needs under a second of CPU time, so
/// this allows for the largest cluster on one busy CPU.
const NODE_LIMIT: Duration = Duration::from_secs(120);
/// How long processes that outlive the command may go on writing to its output. That lets the `tee`
/// of `command > >(tee log)` finish, while a forgotten server costs little.
const LINGER: Duration = Duration::from_millis(500);

pub fn main() -> ! {
    client::run_program(run)
}

fn run() -> Result<Ending> {
    let options: Options = client::parse_arguments()?;
    ensure!(
        !options.command.is_empty() || io::stdin().is_terminal(),
        "no command is given, and there is no terminal for a shell: try rxe-run --help"
    );
    let mut caller = Caller::new(options.command.clone())?;
    let command = &mut caller.command;
    command.linger = Some(LINGER);
    command.limits[libc::RLIMIT_MEMLOCK as usize] = (libc::RLIM_INFINITY, libc::RLIM_INFINITY);
    if options.root {
        (command.user.uid, command.user.gid) = (0, 0);
    }
    let faults = options.faults()?;
    // Opening a FIFO waits for its reader, and signals must still work then.
    let records = Records::create(&options)?;
    let events = Events::new(&caller)?;
    if !provider::is_installed() {
        client::complain(provider::ADVICE);
    }

    if let Some(faults) = faults.as_ref().filter(|faults| faults.seed_is_drawn) {
        client::complain(&format!("to repeat these faults, add seed={}", faults.seed));
    }

    let cluster = Cluster::start(&options, faults.as_ref(), records, &events.sender)?;
    if let Some(killed) = wait_for_nodes(&events, options.nodes, NODE_LIMIT, "start")? {
        return Ok(killed);
    }
    let timeout = options.timeout.filter(|timeout| !timeout.is_zero());
    let ending = client::run(caller, &cluster.link(), &events, timeout)?;

    cluster.shut_down();
    if let Ending::TimedOut(_) | Ending::Killed(_) = ending {
        // A node that is stuck may be the very reason for this ending.
        let _ = wait_for_nodes(&events, options.nodes, GRACE, "shut down");
        return Ok(ending);
    }
    let limit = timeout.map_or(NODE_LIMIT, |timeout| timeout.clamp(GRACE, NODE_LIMIT));
    Ok(wait_for_nodes(&events, options.nodes, limit, "shut down")?.unwrap_or(ending))
}

/// Waits until each node has done `what`. Returns an ending if a fatal signal comes first.
fn wait_for_nodes(
    events: &Events,
    mut nodes: u8,
    limit: Duration,
    what: &str,
) -> Result<Option<Ending>> {
    let deadline = Instant::now() + limit;
    let late = || format!("a node did not {what} in {} s", limit.as_secs());
    while nodes > 0 {
        match events.next(Some(deadline)).with_context(late)? {
            Event::NodeDone => nodes -= 1,
            Event::Signal(signal) => {
                if let Some(ending) = events.act_on(signal) {
                    return Ok(Some(ending));
                }
            }
            Event::Failure(error) => return Err(error),
            Event::Reply(_) | Event::InputSettled => {}
        }
    }
    Ok(None)
}
