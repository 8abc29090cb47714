// SPDX-License-Identifier: GPL-2.0

//! rxe-run: runs a command on User-Mode Linux kernels that hold the driver.
//!
//! Each kernel is a *node*. Three programs talk to each other in the messages of [`protocol`]:
//!
//! - `rxe-run` starts the nodes and passes their messages on: see [`host`].
//! - `init` sets its node up and then starts commands there: see [`node`].
//! - `rsh` runs in a node and asks for a command on another: see [`rsh`].
//!
//! `rxe-run` and `rsh` each stand in for a command that runs elsewhere, and share [`client`].

mod client;
pub mod host;
pub mod node;
mod protocol;
pub mod rsh;
#[allow(unsafe_code)]
mod sys;
mod topology;
