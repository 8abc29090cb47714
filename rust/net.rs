// SPDX-License-Identifier: GPL-2.0

//! Sending and receiving UDP datagrams in batches, with control over the IP header.
//!
//! A *batch* is a UDP GSO or GRO packet: one skb that holds several datagrams of one flow end to
//! end, under one set of headers. All have the same size but the last, which may be shorter.
//! Segmentation gives them consecutive IPv4 IDs.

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
    NetDevice, //
    NetDeviceId,
};
pub use flow::Flow;
pub(crate) use flow::IpHeader;
pub use multicast::Membership;
pub use payloads::{
    Payload,
    Payloads,
    PieceList, //
};
pub use pool::Pool;
pub use routes::RouteCache;
pub use socket::{
    TxQueueLimit,
    Wake,
    Writer, //
};
pub use tunnel::{
    Claim,
    Receiver,
    Tunnel, //
};
