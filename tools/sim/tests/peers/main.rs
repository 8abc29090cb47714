// SPDX-License-Identifier: GPL-2.0

//! Other implementations as the peer.

mod mixed;
mod reads;
mod renumbering;
mod script;
