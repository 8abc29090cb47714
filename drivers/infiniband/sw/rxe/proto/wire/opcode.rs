// SPDX-License-Identifier: GPL-2.0

//! The table that gives each BTH opcode its meaning and the offsets of its headers (IBTA).

use core::num::NonZeroU8;

use super::BTH;
use crate::qp::Transport;

/// The operation or response that a packet belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// A SEND.
    Send,
    /// A WRITE.
    Write,
    /// A READ request.
    Read,
    /// A compare-and-swap request.
    CompareSwap,
    /// A fetch-and-add request.
    FetchAdd,
    /// A FLUSH request.
    Flush,
    /// An ATOMIC_WRITE request.
    AtomicWrite,
    /// The response to a READ, FLUSH or ATOMIC_WRITE.
    ReadResponse,
    /// An ACK or a NAK.
    Ack,
    /// The response to a compare-and-swap or fetch-and-add.
    AtomicAck,
    /// A congestion notification packet (IBTA annex A17).
    Cnp,
}

/// Where in its message a packet is: FIRST, MIDDLE, LAST or ONLY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Whether it begins the message.
    pub first: bool,
    /// Whether it ends the message.
    pub last: bool,
}

impl Position {
    /// The whole message.
    pub const ONLY: Self = Self {
        first: true,
        last: true,
    };
}

/// Which of ImmDt and IETH the last packet of a message has. It precedes the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImmOrIethKind {
    /// None.
    None,
    /// Immediate data.
    Immediate,
    /// An IETH.
    Invalidate,
}

/// The half of a QP that a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// Responses and congestion notifications.
    Requester,
    /// Requests.
    Responder,
}

/// The offset of a header from the start of the BTH, if the packet has it.
pub(super) type HeaderOffset = Option<NonZeroU8>;

/// An entry of the opcode table.
#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    /// The value in the BTH.
    pub code: u8,
    /// The transport that has it. A congestion notification belongs to none.
    pub transport: Option<Transport>,
    /// The operation or response that the packet belongs to.
    pub kind: PacketKind,
    /// Where in its message it is.
    pub position: Position,
    /// Whether it has immediate data or an IETH.
    pub imm_or_ieth_kind: ImmOrIethKind,
    /// The size of all its headers.
    pub size: u8,
    pub(super) deth: HeaderOffset,
    pub(super) feth: HeaderOffset,
    pub(super) reth: HeaderOffset,
    pub(super) atomic_eth: HeaderOffset,
    pub(super) aeth: HeaderOffset,
    pub(super) atomic_ack_eth: HeaderOffset,
    pub(super) imm_or_ieth: HeaderOffset,
}

/// If a header is `present`, returns `end` as its offset and moves `end` past its `size` bytes.
const fn append_header(end: &mut u8, size: u8, present: bool) -> HeaderOffset {
    if !present {
        return None;
    }
    let start = *end;
    *end = start.wrapping_add(size);
    NonZeroU8::new(start)
}

const CNP: u8 = 0x81;

/// Says what the low five bits of an opcode mean, which is the same in each transport.
const fn operation(bits: u8) -> Option<(PacketKind, bool, bool, ImmOrIethKind)> {
    use PacketKind::*;
    let (plain, immediate) = (ImmOrIethKind::None, ImmOrIethKind::Immediate);
    Some(match bits {
        0x00 => (Send, true, false, plain),
        0x01 => (Send, false, false, plain),
        0x02 => (Send, false, true, plain),
        0x03 => (Send, false, true, immediate),
        0x04 => (Send, true, true, plain),
        0x05 => (Send, true, true, immediate),
        0x06 => (Write, true, false, plain),
        0x07 => (Write, false, false, plain),
        0x08 => (Write, false, true, plain),
        0x09 => (Write, false, true, immediate),
        0x0a => (Write, true, true, plain),
        0x0b => (Write, true, true, immediate),
        0x0c => (Read, true, true, plain),
        0x0d => (ReadResponse, true, false, plain),
        0x0e => (ReadResponse, false, false, plain),
        0x0f => (ReadResponse, false, true, plain),
        0x10 => (ReadResponse, true, true, plain),
        0x11 => (Ack, true, true, plain),
        0x12 => (AtomicAck, true, true, plain),
        0x13 => (CompareSwap, true, true, plain),
        0x14 => (FetchAdd, true, true, plain),
        0x16 => (Send, false, true, ImmOrIethKind::Invalidate),
        0x17 => (Send, true, true, ImmOrIethKind::Invalidate),
        0x1c => (Flush, true, true, plain),
        0x1d => (AtomicWrite, true, true, plain),
        _ => return None,
    })
}

const fn describe(code: u8) -> Option<Opcode> {
    use PacketKind::*;
    let (transport, meaning) = match code {
        0x00..=0x1f => (Some(Transport::Rc), operation(code)),
        0x20..=0x2b => (Some(Transport::Uc), operation(code & 31)),
        0x64..=0x65 => (Some(Transport::Ud), operation(code & 31)),
        CNP => (None, Some((Cnp, true, true, ImmOrIethKind::None))),
        _ => return None,
    };
    let Some((kind, first, last, imm_or_ieth_kind)) = meaning else {
        return None;
    };
    let end = &mut { BTH };
    let addressed = first && matches!(kind, Write | Read | Flush | AtomicWrite);
    let acknowledges = (first || last) && matches!(kind, ReadResponse | Ack | AtomicAck);
    // A congestion notification has 16 reserved bytes.
    append_header(end, 16, matches!(kind, Cnp));
    Some(Opcode {
        code,
        transport,
        kind,
        position: Position { first, last },
        imm_or_ieth_kind,
        deth: append_header(end, 8, matches!(transport, Some(Transport::Ud))),
        feth: append_header(end, 4, matches!(kind, Flush)),
        reth: append_header(end, 16, addressed),
        atomic_eth: append_header(end, 28, matches!(kind, CompareSwap | FetchAdd)),
        aeth: append_header(end, 4, acknowledges),
        atomic_ack_eth: append_header(end, 8, matches!(kind, AtomicAck)),
        imm_or_ieth: append_header(end, 4, !matches!(imm_or_ieth_kind, ImmOrIethKind::None)),
        size: *end,
    })
}

const fn key(
    transport: Transport,
    kind: PacketKind,
    position: Position,
    imm_or_ieth_kind: ImmOrIethKind,
) -> usize {
    ((kind as usize) << 6)
        | ((transport as usize) << 4)
        | ((imm_or_ieth_kind as usize) << 2)
        | ((position.first as usize) << 1)
        | position.last as usize
}

/// The opcodes by their value, and their values by [`key`].
struct Tables([Option<Opcode>; 256], [u8; 1024]);

#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
static TABLES: Tables = {
    let mut tables = Tables([None; 256], [u8::MAX; 1024]);
    let mut code = 0;
    while code < u8::MAX {
        tables.0[code as usize] = describe(code);
        if let Some(found) = describe(code) {
            let transport = match found.transport {
                Some(transport) => transport,
                None => Transport::Rc,
            };
            tables.1[key(
                transport,
                found.kind,
                found.position,
                found.imm_or_ieth_kind,
            )] = code;
        }
        code += 1;
    }
    tables
};

impl Opcode {
    /// Looks up the value in a BTH.
    #[inline]
    pub fn parse(code: u8) -> Option<&'static Self> {
        TABLES.0.get(usize::from(code))?.as_ref()
    }

    /// Finds the opcode with these properties. That of a congestion notification is under RC.
    #[inline]
    pub fn find(
        transport: Transport,
        kind: PacketKind,
        position: Position,
        imm_or_ieth_kind: ImmOrIethKind,
    ) -> Option<&'static Self> {
        Self::parse(
            *TABLES
                .1
                .get(key(transport, kind, position, imm_or_ieth_kind))?,
        )
    }

    /// Returns the half of a QP that takes such packets.
    #[inline]
    pub fn half(&self) -> Half {
        match self.kind {
            PacketKind::ReadResponse
            | PacketKind::Ack
            | PacketKind::AtomicAck
            | PacketKind::Cnp => Half::Requester,
            _ => Half::Responder,
        }
    }

    /// Returns whether anything may follow the headers.
    #[inline]
    pub(super) fn has_payload(&self) -> bool {
        matches!(
            self.kind,
            PacketKind::Send
                | PacketKind::Write
                | PacketKind::ReadResponse
                | PacketKind::AtomicWrite
        )
    }
}
