// SPDX-License-Identifier: GPL-2.0

//! Synchronisation that the packet path can use without spinning or sleeping.

mod gate;
mod table;
mod turn;
mod word;

pub use gate::{
    Closed,
    Gate,
    Pass, //
};
pub use table::Table;
pub use turn::{
    Turn,
    TurnGuard, //
};
