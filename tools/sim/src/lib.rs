// SPDX-License-Identifier: GPL-2.0

//! Runs the protocol core on a simulated network, under a simulated clock.
//!
//! A [`World`] has the links and the connections. Each [`Endpoint`] is one QP: the core's two state
//! machines, and the [`SimOps`] that they call. Everything random comes from one seed, so a
//! simulation can be repeated exactly.

mod endpoint;
pub mod foreign;
mod gro;
mod keys;
mod link;
pub mod mixed;
mod ops;
mod pieces;
mod world;

pub use endpoint::Endpoint;
pub use gro::Gro;
pub use keys::{
    KeyEvent,
    KeyTable,
    MemoryAccess,
    KEY,
    QP, //
};
pub use link::{
    Bottleneck,
    Frame,
    Link,
    LinkModel, //
};
pub use ops::{
    SendWqe,
    SimOps,
    MALFORMED, //
};
pub use pieces::{
    cut,
    joined, //
};
pub use world::World;

/// The CRC routine that the core expects: one that inverts nothing.
pub fn crc(state: u32, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(!state);
    hasher.update(data);
    !hasher.finalize()
}
