// SPDX-License-Identifier: GPL-2.0

//! The parts of WQEs that the transport acts on. Their SGEs and IDs are kept by the driver.

use crate::{
    access::{
        Key,
        RemoteAddr, //
    },
    fault::Status,
    key::{
        Bind,
        FastReg, //
    },
    qp::{
        Qpn,
        Transport,
        MAX_MESSAGE, //
    },
};

/// The ImmDt or IETH header that the last packet of a message may carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImmOrIeth {
    /// Nothing.
    #[default]
    None,
    /// Immediate data, in network byte order.
    Immediate([u8; 4]),
    /// The R_Key that a SEND with invalidate asks the responder to invalidate.
    Invalidate(Key),
}

/// An atomic operation on eight aligned bytes. All but ATOMIC_WRITE return the original value.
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
    /// Stores the value: ATOMIC_WRITE (IBTA annex A19).
    Write(u64),
}

/// An operation that changes a key and sends no packet. [`crate::key`] has the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    /// Fast registration.
    Register(FastReg),
    /// Local invalidation.
    Invalidate(Key),
    /// Binding a memory window.
    Bind(Bind),
}

/// The operation of a send WQE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// SEND on an RC or UC QP.
    Send(ImmOrIeth),
    /// SEND on a UD QP.
    Datagram {
        /// Immediate data.
        imm_or_ieth: ImmOrIeth,
        /// The receiving QP.
        qpn: Qpn,
        /// Its Q_Key.
        qkey: u32,
    },
    /// WRITE.
    Write(RemoteAddr, ImmOrIeth),
    /// READ.
    Read(RemoteAddr),
    /// Compare-and-swap, fetch-and-add or ATOMIC_WRITE.
    Atomic(RemoteAddr, Atomic),
    /// FLUSH of [`Request::length`] bytes of the peer's memory (IBTA annex A19).
    Flush {
        /// The first byte.
        target: RemoteAddr,
        /// The placement type: bit 0 asks for global visibility, and bit 1 for persistence.
        placement: u8,
        /// The selectivity level: 0 for the range, or 1 for the whole MR.
        level: u8,
    },
    /// See [`Local`].
    Local(Local),
    /// A malformed request, which completes with this status.
    Invalid(Status),
}

impl Operation {
    /// Returns whether it is a READ, an atomic or a FLUSH. These count against `max_rd_atomic`, and
    /// complete only with a response of their own, which no ACK can replace.
    #[inline]
    pub fn is_rd_atomic(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Atomic(..) | Self::Flush { .. })
    }

    /// Returns whether `transport` supports the operation (IBTA).
    #[inline]
    fn suits(&self, transport: Transport) -> bool {
        use Transport::*;
        match self {
            Self::Datagram { imm_or_ieth, .. } => {
                transport == Ud && !matches!(imm_or_ieth, ImmOrIeth::Invalidate(_))
            }
            Self::Write(_, ImmOrIeth::Invalidate(_)) => false,
            Self::Send(ImmOrIeth::Invalidate(_)) | Self::Read(_) | Self::Atomic(..) => {
                transport == Rc
            }
            Self::Flush {
                placement, level, ..
            } => transport == Rc && (1..=3).contains(placement) && *level <= 1,
            Self::Send(_) | Self::Write(..) | Self::Local(_) => transport != Ud,
            Self::Invalid(_) => true,
        }
    }
}

/// What a send WQE asks for.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What to do.
    pub operation: Operation,
    /// The total size of its SGEs or inline data.
    pub length: u32,
    /// Whether success makes a completion.
    pub signaled: bool,
    /// Whether the receiver is to get a solicited event.
    pub solicited: bool,
    /// Whether it waits for earlier READs and atomics to complete (IBTA 10.8.3.3). A fenced local
    /// operation waits for all earlier WQEs (IBTA 10.6.5.1).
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

    /// Returns the status that it must fail with, if it is not valid on `transport`.
    #[inline]
    pub fn error_status(&self, transport: Transport) -> Option<Status> {
        match self.operation {
            Operation::Invalid(status) => Some(status),
            operation if !operation.suits(transport) => Some(Status::LocalOperation),
            // The buffers must hold the 64-bit result, as those of a receive must hold its message.
            // Accepting longer ones is our own choice: the rest is left as it is.
            Operation::Atomic(..) if self.length < 8 => Some(Status::LocalLength),
            _ => (self.length > MAX_MESSAGE).then_some(Status::LocalLength),
        }
    }
}

/// The contents of a receive completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// The outcome. The other fields have a meaning only on success.
    pub status: Status,
    /// The size of the message. On a UD QP that includes the 40 bytes for the GRH.
    pub length: u32,
    /// Whether it was a WRITE with immediate data, which does not use the receive's buffers.
    pub is_write_with_imm: bool,
    /// The immediate data, or the key that was invalidated.
    pub imm_or_ieth: ImmOrIeth,
    /// Whether the peer asked for a solicited event.
    pub solicited: bool,
    /// The sending QP.
    pub source: Qpn,
}

impl Received {
    /// Returns the completion of a receive that failed.
    pub fn failed(status: Status) -> Self {
        Self {
            status,
            length: 0,
            is_write_with_imm: false,
            imm_or_ieth: ImmOrIeth::None,
            solicited: false,
            source: Qpn::default(),
        }
    }
}
