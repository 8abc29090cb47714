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
    /// For each key: its rights, whether it is in another PD, and a choice of its address.
    pub(super) keys: [(u16, bool, u8); 8],
}

/// QP attributes under which every valid request is still executed.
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

/// A key, by its number, and an address that it may or may not cover.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum RemoteChoice {
    /// An offset from the start of a region or window.
    Near(u8, i16),
    Anywhere(u8, u64),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum ImmOrIethChoice {
    None,
    Immediate(u8),
    Invalidate(u8),
}

/// A local operation. Keys are given by their number, and a `u16` chooses rights.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum KeyChange {
    Invalidate(u8),
    Register(RemoteChoice, u16),
    /// Binds the window with this number to part of an MR.
    Bind(u8, RemoteChoice, u16),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Verb {
    Send(ImmOrIethChoice),
    Datagram(ImmOrIethChoice, u8),
    Write(ImmOrIethChoice),
    Read,
    FetchAdd,
    CompareSwap,
    AtomicWrite,
    Flush(u8, u8),
    Local(KeyChange),
    Malformed,
}

#[derive(Arbitrary, Debug)]
pub(super) struct Post {
    pub(super) verb: Verb,
    pub(super) size: Size,
    /// Without one, the request gets valid memory of its own.
    pub(super) remote_choice: Option<RemoteChoice>,
    pub(super) fence: bool,
    pub(super) solicited: bool,
    pub(super) bad_buffer: bool,
}

/// A packet of the fuzzer's own making.
#[derive(Arbitrary, Debug)]
pub(super) struct Forgery {
    pub(super) opcode: u8,
    /// The PSN, as a distance from the expected one, and by how many bits to shift that distance
    /// left.
    pub(super) distance: (i8, Option<u8>),
    pub(super) ack_request: bool,
    pub(super) syndrome: u8,
    pub(super) flush: u8,
    pub(super) remote_choice: RemoteChoice,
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
    /// Makes the ICRC wrong.
    Damage(u8),
    /// Changes the size of batches, whether IPv4 IDs are constant, and which packets are in pieces.
    Gro(u8, bool, u8),
    /// Flips bits in one byte, before the ICRC is computed.
    Tamper(u8, u8, u8),
    Forge(Forgery),
    /// Lets 2^n nanoseconds pass, without serving any timer.
    Wait(u8),
    Timeout,
    /// So many rounds on a perfect network, with a delay of 2^n nanoseconds.
    Flow(u8, u8),
    /// So many small WRITEs, from each end in turn.
    Chat(u8),
    /// One of the transitions that the present state allows.
    Modify(u8, Tuning),
    /// Changes the QP's access flags, its `max_dest_rd_atomic` and its Q_Key.
    Restrict(u16, u8),
    /// Changes a key at once: as this QP, as another in its PD, or as one in another PD.
    ChangeKey(KeyChange, Size, u8),
    /// How often the ops return `Again`, and the size of the out-of-order queue.
    Throttle(u8, u8),
}
