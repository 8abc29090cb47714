// SPDX-License-Identifier: GPL-2.0

//! Work requests as the transport sees them. Their buffers and identifiers stay with the host.

use crate::{
    access::{
        Key,
        RemoteAddr, //
    },
    fault::Status,
    qp::{
        Qpn,
        Transport,
        MAX_MESSAGE, //
    },
};

/// What the last packet of a message brings besides data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extra {
    /// Nothing.
    #[default]
    None,
    /// Immediate data, in the order of the wire.
    Immediate([u8; 4]),
    /// A key to invalidate.
    Invalidate(Key),
}

/// An indivisible change to eight aligned bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Stores `swap` if the word equals `compare`.
    CompareSwap {
        /// The expected value.
        compare: u64,
        /// The new value.
        swap: u64,
    },
    /// Adds, wrapping.
    FetchAdd(u64),
    /// Stores.
    Write(u64),
}

/// A request that sends no packet. The host knows its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    /// Fast registration.
    Register,
    /// Local invalidation.
    Invalidate,
    /// Binding a window.
    Bind,
}

/// What a send request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// SEND on a connection.
    Send(Extra),
    /// SEND of a datagram.
    Datagram {
        /// Immediate data.
        extra: Extra,
        /// The receiving QP.
        qpn: Qpn,
        /// Its Q_Key.
        qkey: u32,
    },
    /// WRITE.
    Write(RemoteAddr, Extra),
    /// READ.
    Read(RemoteAddr),
    /// An atomic, or ATOMIC_WRITE.
    Atomic(RemoteAddr, Atomic),
    /// FLUSH of [`Request::length`] bytes.
    Flush {
        /// The first byte.
        target: RemoteAddr,
        /// Bit 0 asks for global visibility, and bit 1 for persistence.
        placement: u8,
        /// 0 for the range, or 1 for the whole region.
        level: u8,
    },
    /// See [`Local`].
    Local(Local),
    /// A malformed request, which completes with this status.
    Invalid(Status),
}

impl Operation {
    /// Returns whether it needs a response of its own, which no ACK can replace.
    #[inline]
    pub fn is_answered(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Atomic(..) | Self::Flush { .. })
    }

    /// The table of the operations that each transport has.
    #[inline]
    fn suits(&self, transport: Transport) -> bool {
        use Transport::*;
        match self {
            Self::Datagram { extra, .. } => {
                transport == Ud && !matches!(extra, Extra::Invalidate(_))
            }
            Self::Write(_, Extra::Invalidate(_)) => false,
            Self::Send(Extra::Invalidate(_)) | Self::Read(_) | Self::Atomic(..) => transport == Rc,
            Self::Flush {
                placement, level, ..
            } => transport == Rc && (1..=3).contains(placement) && *level <= 1,
            Self::Send(_) | Self::Write(..) | Self::Local(_) => transport != Ud,
            Self::Invalid(_) => true,
        }
    }
}

/// An entry of the send queue.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What to do.
    pub operation: Operation,
    /// The size of its buffers together.
    pub length: u32,
    /// Whether success makes a completion.
    pub signaled: bool,
    /// Whether the receiver is to get a solicited event.
    pub solicited: bool,
    /// Whether it waits for earlier READs and atomics or, if it is local, for all earlier requests.
    pub fence: bool,
}

impl Request {
    /// Returns a request that fails with `status`.
    pub const fn invalid(status: Status) -> Self {
        Self {
            operation: Operation::Invalid(status),
            length: 0,
            signaled: true,
            solicited: false,
            fence: false,
        }
    }

    /// Returns why it cannot be carried out on `transport`, if so.
    #[inline]
    pub fn flaw(&self, transport: Transport) -> Option<Status> {
        match self.operation {
            Operation::Invalid(status) => Some(status),
            operation if !operation.suits(transport) => Some(Status::LocalOperation),
            Operation::Atomic(..) if self.length < 8 => Some(Status::LocalLength),
            _ => (self.length > MAX_MESSAGE).then_some(Status::LocalLength),
        }
    }
}

/// How a receive ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// The outcome. The other fields have a meaning only on success.
    pub status: Status,
    /// The size of the message, and of a datagram's network header.
    pub length: u32,
    /// Whether it was a WRITE, which left the receive's buffers alone.
    pub written: bool,
    /// What came with it.
    pub extra: Extra,
    /// Whether the sender asked for an event.
    pub solicited: bool,
    /// The sending QP.
    pub source: Qpn,
}

impl Received {
    /// Returns the end of a receive that failed.
    pub fn failed(status: Status) -> Self {
        Self {
            status,
            length: 0,
            written: false,
            extra: Extra::None,
            solicited: false,
            source: Qpn::default(),
        }
    }
}
