// SPDX-License-Identifier: GPL-2.0

//! What an input stands for: the settings of a connection, then steps.

use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
pub(super) struct Setup {
    pub(super) transport: u8,
    pub(super) mtu: u8,
    pub(super) psn: u32,
    pub(super) shared_receives: bool,
    pub(super) tuning: Tuning,
    /// The rights of each region, whether it is of another domain, and the kind of its address.
    pub(super) regions: [(u16, bool, u8); 3],
}

/// Settings under which every sound request is still carried out.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub(super) timeout: u8,
    pub(super) retries: u8,
    pub(super) rnr_timer: u8,
    pub(super) max_rd_atomic: u8,
    pub(super) static_rate: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Size {
    Bytes(u8),
    /// Nearly so many full packets.
    Packets(u8, i8),
    Any(u32),
}

/// Remote memory, by a key that may not open it.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Place {
    /// An offset from the start of a region or window.
    Near(u8, i16),
    Anywhere(u8, u64),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Trailer {
    None,
    Immediate(u8),
    Invalidate(u8),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Verb {
    Send(Trailer),
    Datagram(Trailer, u8),
    Write(Trailer),
    Read,
    FetchAdd,
    CompareSwap,
    AtomicWrite,
    Flush(u8, u8),
    Local(u8),
    Malformed,
}

#[derive(Arbitrary, Debug)]
pub(super) struct Post {
    pub(super) verb: Verb,
    pub(super) size: Size,
    /// Without one, the request gets sound memory of its own.
    pub(super) place: Option<Place>,
    pub(super) fence: bool,
    pub(super) solicited: bool,
    pub(super) bad_buffer: bool,
}

/// A packet of the fuzzer's own making.
#[derive(Arbitrary, Debug)]
pub(super) struct Forgery {
    pub(super) opcode: u8,
    /// From the PSN that its half expects, and how far to shift that distance.
    pub(super) distance: (i8, Option<u8>),
    pub(super) ack_request: bool,
    pub(super) syndrome: u8,
    pub(super) flush: u8,
    pub(super) place: Place,
    pub(super) length: Size,
    /// Without one, it is a full packet.
    pub(super) payload: Option<Size>,
}

/// Something that happens at one end. Packets are those on their way to it, by their index.
#[derive(Arbitrary, Debug)]
pub(super) enum Step {
    Post(Post),
    PostMany(Post, u8),
    PostReceives(Size, u8),
    PostBadReceive(bool),
    Deliver(u8),
    Drop(u8),
    Duplicate(u8),
    Delay(u8),
    Mark(u8),
    /// Flips bits in one byte.
    Tamper(u8, u8, u8),
    Forge(Forgery),
    /// For two to the power of so many nanoseconds, during which no timer rings.
    Wait(u8),
    Timeout,
    /// So many rounds on a perfect network, with a delay as for a wait.
    Flow(u8, u8),
    /// So many small messages, each answered at once.
    Chat(u8),
    /// One of the transitions that the present state allows.
    Modify(u8, Tuning),
    /// Changes the rights of the QP, its depth for the peer's atomics, and its Q_Key.
    Restrict(u16, u8),
    Bind(Place, Size, u16),
    Revoke(u8),
    /// How often the host says "later", and how many early packets it holds.
    Strain(u8, u8),
}
