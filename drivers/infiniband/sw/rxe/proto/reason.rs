// SPDX-License-Identifier: GPL-2.0

//! Why a request fails or a packet is dropped, in the words that `rxedv why` prints.
//!
//! A text names the rule and the values, and uses the names of libibverbs, since it is read by the
//! authors of programs. It continues a sentence that has named the request, or the QP.

mod names;

use core::{
    fmt,
    net::Ipv6Addr, //
};

pub use names::KeyUse;

use crate::{
    access::{
        Access,
        Key, //
    },
    fault::Status,
    psn::Psn,
    qp::{
        Qpn,
        State,
        Transport, //
    },
    wire::PacketKind,
};

/// What a responder does about a request that it does not execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// What the peer has asked for.
    pub kind: PacketKind,
    /// The peer's QP.
    pub source: Qpn,
    /// The status that the peer is sent in a NAK. Without one, the peer is not told.
    pub nak: Option<Status>,
    /// The status with which the current receive WQE is about to fail.
    pub receive: Option<Status>,
}

macro_rules! reasons {
    ($($variant:ident $({ $($field:ident: $type:ty),* })? $rule:literal $text:literal;)*) => {
        /// A rule that has been broken, with the values that break it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "each has its text")]
        pub enum Reason {
            $($variant $({ $($field: $type),* })?,)*
        }

        impl Reason {
            /// Returns the name of the rule. Programs compare it, so it is never changed.
            pub fn rule(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $rule,)*
                }
            }
        }

        impl fmt::Display for Reason {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        write!(out, $text $($(, $field = $field)*)?)
                    })*
                }
            }
        }
    };
}

reasons! {
    // Keys, and the memory behind them

    NoKey { key: KeyUse } "no_key"
        "no valid MR or memory window of the QP's PD has the {key}: it is wrong, or has been \
         deregistered or invalidated";
    OtherPd { key: KeyUse } "key_pd"
        "the {key} belongs to another PD than the QP or its SRQ";
    OldKey { key: KeyUse, current: Key } "old_key"
        "the {key} is out of date: its MR or memory window now has the key {current}";
    MissingAccess { key: KeyUse, missing: Access } "key_access"
        "the region of the {key} lacks {missing}";
    PastRegion { key: KeyUse, over: u64, size: u64 } "key_range"
        "it ends {over} bytes past the region of the {key}, which has {size} bytes";
    OutsideRegion { key: KeyUse, address: u64, start: u64, size: u64 } "key_range"
        "its address {address:#x} is outside the region of the {key}, which has {size} bytes from \
         {start:#x}";
    WindowAsLkey { key: Key } "window_as_lkey"
        "the lkey {key} is a memory window's, and only an MR has an lkey";
    WindowOfOtherQp { key: Key } "window_qp"
        "the memory window {key} is of type 2, and so works only on the QP that has bound it";
    BadMemory "memory"
        "the key allows it, but the memory is unmapped, lacks the permission or cannot be paged in";
    NotInvalidatable { key: Key } "invalidate"
        "only a bound memory window of type 2 or a fast registration can be invalidated, and the \
         key {key} is neither";
    NotAWindow { key: Key } "bind"
        "the key {key} is not a memory window's";
    WindowIsBound { key: Key } "bind"
        "the memory window {key} is of type 2, and must be invalidated before it is bound again";
    ZeroBasedType1 "bind"
        "a memory window of type 1 cannot have IBV_ACCESS_ZERO_BASED";
    EmptyType2 "bind"
        "a memory window of type 2 cannot have the length 0; to unbind it, invalidate it";
    NotBindable { key: Key } "bind"
        "the key {key} is not that of an ordinary MR without IBV_ACCESS_ZERO_BASED";
    NotRegistrable { key: Key } "fast_reg"
        "the MR {key} is not from ib_alloc_mr, or has not been invalidated since it was registered";

    // Work requests

    UnknownOpcode { opcode: u32 } "opcode"
        "this device has no opcode {opcode}";
    NotOnTransport { transport: Transport } "opcode"
        "a {transport} QP does not have this opcode";
    FlushType "flush_type"
        "its placement type must be 1 to 3, and its selectivity level 0 or 1";
    InlineResult "inline"
        "it has IBV_SEND_INLINE, but needs a registered buffer for its result";
    TooMuchInline { length: u32 } "inline"
        "its {length} bytes of inline data exceed the QP's max_inline_data";
    TooManySges { count: u32 } "sges"
        "its {count} SGEs exceed the QP's max_send_sge";
    TooManyReceiveSges "sges"
        "the receive has more SGEs than its queue was created for";
    NoAh "no_ah"
        "its address handle has been destroyed, or belongs to another PD than the QP";
    ShortAtomic { length: u32 } "atomic_length"
        "the result of an atomic has 8 bytes, and the SGEs hold {length}";
    TooLong "message_length"
        "the message is longer than the limit of 2 GiB";
    LongDatagram { length: u32, mtu: u32 } "datagram_length"
        "the datagram has {length} bytes, and the port's active_mtu allows {mtu}";

    // The peer's requests

    ShortReceive { size: u32, length: u32 } "short_receive"
        "the receive holds {size} bytes, and the message has {length}";
    ShortReceiveSoFar { size: u32, length: u32 } "short_receive"
        "the receive holds {size} bytes, and the message has more than {length}";
    ShortDatagramReceive { size: u32, length: u32 } "short_receive"
        "the receive holds {size} bytes, and needs 40 for the GRH and {length} for the message";
    NoReceive "no_receive"
        "no receive is posted, and only RC has the sender try again";
    QpAccess { missing: Access } "qp_access"
        "the QP's qp_access_flags lack {missing}";
    NoResponderResources "max_dest_rd_atomic"
        "the QP's max_dest_rd_atomic is 0";
    Misaligned { address: u64 } "atomic_alignment"
        "its address {address:#x} is not a multiple of 8";
    PathMtu { payload: u32, mtu: u32 } "path_mtu"
        "a packet has {payload} bytes, and the QP's path_mtu is {mtu}; both ends need the same";
    WriteLength { announced: u32, arrived: u32 } "write_length"
        "it has announced {announced} bytes, which does not fit the {arrived} that have come";
    OpcodeSequence "opcode_sequence"
        "its packets do not come in the order FIRST, MIDDLE, LAST";
    ChangedDuplicate { psn: Psn } "changed_duplicate"
        "it has the PSN {psn} of an earlier request, but differs from that";
    FirstPsn { psn: Psn, expected: Psn } "psn"
        "it has the PSN {psn}, and the QP's rq_psn was {expected}, which must be the sender's \
         sq_psn";
    LostPacket { psn: Psn, expected: Psn } "lost_packet"
        "the packet with the PSN {psn} has come without the one with {expected}, and UC does not \
         retransmit";
    Qkey { qkey: u32 } "qkey"
        "it has the Q_Key {qkey:#x}, which is not the QP's qkey";
    OtherTransport { transport: Transport } "transport"
        "the sender's QP is of another type than this one, which is {transport}";
    NotReady { state: State } "qp_state"
        "the QP is still in {state}, and receives only from RTR on";
    WrongAddress { source: Ipv6Addr } "address"
        "it has come from {source}, and its addresses or its interface do not fit the QP's dgid \
         and sgid_index";

    // The peer's responses

    RemoteAccess { key: Key, address: u64, length: u32 } "remote_access"
        "the peer does not allow the rkey {key} for {length} bytes at {address:#x}: check the key, \
         the range and the MR's access flags and PD";
    RemoteAccessError "remote_access"
        "the peer reports an access error, as for a key that it cannot invalidate";
    RemoteInvalidSend { length: u32 } "remote_invalid_request"
        "the peer has refused its {length} bytes: the receive there is too short, or the path_mtu \
         differs";
    RemoteInvalidRequest "remote_invalid_request"
        "the peer has refused it: check the qp_access_flags, max_dest_rd_atomic and path_mtu \
         there, and that an atomic's address is a multiple of 8";
    RemoteOperation "remote_operation"
        "the peer could not execute it, as when the lkey or the range of its receive is wrong";
    BadResponse { kind: PacketKind, payload: u32, mtu: u32 } "bad_response"
        "the peer's {kind} of {payload} bytes does not fit it; both ends need the same path_mtu, \
         which here is {mtu}";
    RnrRetries { retries: u8 } "rnr"
        "the peer has no receive posted, and the QP's rnr_retry is {retries}";
    PeerExpects { expected: Psn, first: Psn } "psn"
        "the peer expects the PSN {expected}, and the QP's sq_psn was {first}, which must be the \
         peer's rq_psn";
    NeverAnswered { peer: Qpn } "no_answer"
        "the peer's QP {peer} has never acknowledged anything: check the dest_qp_num, dgid and \
         sq_psn, that it is in RTR or RTS, and that UDP port 4791 is open";
    NoAnswer { peer: Qpn, timeout: u8, retries: u8 } "no_answer"
        "the peer's QP {peer} has stopped answering, with a timeout of {timeout} and a retry_cnt \
         of {retries}: it has failed or gone, or the network has";
    PeerNotReady { peer: Qpn, state: State } "peer_state"
        "the peer's QP {peer} is in {state}, and answers only in RTR or RTS";
    NoPeer { peer: Qpn } "no_peer"
        "the dgid is this device's own, and it has no QP {peer}: that has been destroyed, or the \
         dest_qp_num is wrong";

    // The QP and its surroundings

    CqFull { entries: u32 } "cq_overrun"
        "a completion has found its CQ full, at {entries} entries: poll it sooner, or enlarge it";
    TooLargeForRoute { mtu: u32 } "route_mtu"
        "they are too large for their route; the port's active_mtu is {mtu}, and the QP's path_mtu \
         must not exceed it";
    NoRoute { errno: i32 } "route"
        "the dgid has no route from the source address, or the firewall refuses them (errno \
         {errno})";
    NoSourceGid "sgid"
        "the interface no longer has the address of the sgid_index";
    InterfaceGone "interface"
        "the device's network interface is being removed";

    // Faults on demand

    Injected "injected"
        "the fault was injected";
    InjectedLoss { peer: Qpn } "injected"
        "the peer's QP {peer} has not answered, while faults are injected into the packets";
}
