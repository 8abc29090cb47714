// SPDX-License-Identifier: GPL-2.0

//! A process that writes what it likes in its rings, against the driver's own queues.
//!
//! The driver must take exactly the entries that a model says, read each byte once, stay inside
//! the ring, and write nothing there but its index and its completions.

mod completions;
mod kernel_queue;
mod process;
mod receives;
mod sends;

use crate::script::Script;

pub fn check(data: &[u8]) {
    let mut script = Script::new(data);
    match script.take::<u8>() % 5 {
        0 => completions::check(script),
        1 => receives::check(script),
        2 => kernel_queue::check(script),
        _ => sends::check(script),
    }
}
