// SPDX-License-Identifier: GPL-2.0

//! The one program in each node's initramfs, in its three parts.

use std::{
    env,
    process, //
};

use rxe_run::{
    node,
    rsh, //
};

fn main() {
    match env::args_os().next() {
        _ if process::id() == 1 => node::reap(),
        Some(name) if name == node::SERVER_NAME => node::main(),
        _ => rsh::main(),
    }
}
