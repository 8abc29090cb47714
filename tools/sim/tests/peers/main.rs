// SPDX-License-Identifier: GPL-2.0

//! Other implementations as the peer.

mod renumbering;
mod script;
