// SPDX-License-Identifier: GPL-2.0

//! Turns signals into events.

use std::thread;

use nix::sys::{
    signal::SigSet,
    signalfd::{
        SfdFlags,
        SignalFd, //
    },
};

use super::{
    Event,
    EventSender, //
};
use crate::protocol::Signal;

/// Blocks all signals in this thread and in those that it starts, and reports them to `events`.
pub fn watch(events: EventSender) -> nix::Result<()> {
    SigSet::all().thread_block()?;
    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC)?;
    thread::spawn(move || {
        while let Ok(Some(info)) = signals.read_signal() {
            let number = info.ssi_signo as i32;
            // A positive code means that the kernel has sent it. A SIGCHLD is then about a node.
            if number != libc::SIGCHLD || info.ssi_code <= 0 {
                // A terminal signals a whole group, and so does a shell that continues a job.
                let to_group = info.ssi_code == libc::SI_KERNEL || number == libc::SIGCONT;
                events.send(Event::Signal(Signal { number, to_group }));
            }
        }
    });
    Ok(())
}

/// Returns whether the signal's default action is to stop.
pub fn stops(number: i32) -> bool {
    matches!(number, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU)
}
