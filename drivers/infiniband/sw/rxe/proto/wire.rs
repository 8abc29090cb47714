// SPDX-License-Identifier: GPL-2.0

//! The RoCEv2 packet format (IBTA, and its annex A17): the UDP payload, from the BTH to the ICRC.

mod fast_path;
mod icrc;
mod ip_id;
mod opcode;
mod packet;
mod pieces;

pub use fast_path::ExpectedMiddles;
pub use icrc::{
    Crc,
    FlowHeaders,
    Seed, //
};
pub use ip_id::{
    IpIdHint,
    IpIdTracker, //
};
pub use opcode::{
    Half,
    ImmOrIethKind,
    Opcode,
    PacketKind,
    Position, //
};
pub use packet::{
    bth_prefix,
    is_congested,
    peek,
    Ack,
    Header,
    Outgoing,
    Packet, //
};
pub use pieces::Pieces;

/// The UDP destination port of RoCEv2.
pub const UDP_PORT: u16 = 4791;
/// The most that a full packet has besides its payload: IPv6, UDP, BTH, RETH, immediate and ICRC.
pub const MAX_OVERHEAD: u32 = 40 + 8 + 12 + 16 + 4 + 4;
/// The most that the transport headers of a packet take: BTH and AtomicETH.
pub const MAX_HEADERS: usize = 12 + 28;

const BTH: u8 = 12;
const ICRC: usize = 4;
