// SPDX-License-Identifier: GPL-2.0

//! UDP datagrams in batches, with control over the IP header.
//!
//! A batch is one buffer that holds several datagrams of one flow end to end. All have the same
//! size but the last, which may be shorter, and their IPv4 IDs count upward.

mod batch;
mod datagrams;
mod device;
mod flow;
mod listener;
mod multicast;
mod neighbour;
mod payloads;
mod pool;
mod routes;
mod skb;
mod socket;
mod tunnel;

pub use batch::Batch;
pub use datagrams::{
    Arrival,
    DatagramQueue,
    Datagrams, //
};
pub use device::{
    Interface,
    NetDevice, //
};
pub use flow::Flow;
pub use multicast::Membership;
pub use payloads::{
    Payload,
    Payloads,
    PieceList, //
};
pub use pool::Pool;
pub use routes::Routes;
pub use socket::{
    Socket,
    Wake,
    Writer, //
};
pub use tunnel::{
    Claim,
    Receiver,
    Tunnel, //
};
