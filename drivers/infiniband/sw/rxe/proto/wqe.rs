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
        Mtu,
        Qpn,
        Transport,
        MAX_MESSAGE, //
    },
    reason::Reason,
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
    /// A request that could not be read.
    Invalid(Malformed),
}

/// What is wrong with a send WQE that the driver could not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// There is no such opcode.
    Opcode(u32),
    /// A READ or an atomic is marked as inline.
    InlineResult,
    /// It has so many bytes of inline data, which do not fit.
    Inline(u32),
    /// It has so many SGEs, which do not fit.
    Sges(u32),
    /// The QP's PD has no address handle with its number.
    NoAh,
    /// The lengths of its SGEs add up to more than 32 bits.
    Length,
    /// A datagram is longer than the port's MTU.
    Datagram {
        /// Its size.
        length: u32,
        /// The MTU.
        mtu: Mtu,
    },
}

impl Malformed {
    /// Returns the status of its completion, and the reason.
    pub fn failure(self) -> (Status, Reason) {
        let operation = |reason| (Status::LocalOperation, reason);
        match self {
            Self::Opcode(opcode) => operation(Reason::UnknownOpcode { opcode }),
            Self::InlineResult => operation(Reason::InlineResult),
            Self::Inline(length) => operation(Reason::TooMuchInline { length }),
            Self::Sges(count) => operation(Reason::TooManySges { count }),
            Self::NoAh => operation(Reason::NoAh),
            Self::Length => (Status::LocalLength, Reason::TooLong),
            Self::Datagram { length, mtu } => {
                let mtu = mtu.bytes();
                (Status::LocalLength, Reason::LongDatagram { length, mtu })
            }
        }
    }
}

impl Operation {
    /// Returns what people call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Send(_) | Self::Datagram { .. } => "SEND",
            Self::Write(..) => "WRITE",
            Self::Read(_) => "READ",
            Self::Atomic(_, Atomic::CompareSwap { .. }) => "compare-and-swap",
            Self::Atomic(_, Atomic::FetchAdd(_)) => "fetch-and-add",
            Self::Atomic(_, Atomic::Write(_)) => "ATOMIC_WRITE",
            Self::Flush { .. } => "FLUSH",
            Self::Local(Local::Register(_)) => "fast registration",
            Self::Local(Local::Invalidate(_)) => "local invalidation",
            Self::Local(Local::Bind(_)) => "bind",
            Self::Invalid(_) => "request",
        }
    }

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
    /// What a slot holds before its first use.
    pub const UNUSED: Self = Self::invalid(Malformed::Opcode(u32::MAX));

    /// Returns a request that fails because it is `malformed`.
    pub const fn invalid(malformed: Malformed) -> Self {
        Self {
            operation: Operation::Invalid(malformed),
            length: 0,
            signaled: true,
            solicited: false,
            fence: false,
        }
    }

    /// Returns whether a QP with this `transport` and `mtu` can carry it out.
    #[inline]
    pub fn is_valid(&self, transport: Transport, mtu: Mtu) -> bool {
        match self.operation {
            Operation::Invalid(_) => false,
            operation if !operation.suits(transport) => false,
            Operation::Datagram { .. } => self.length <= mtu.bytes(),
            // The buffers must hold the 64-bit result, as those of a receive must hold its message.
            // Accepting longer ones is our own choice: the rest is left as it is.
            Operation::Atomic(..) if self.length < 8 => false,
            _ => self.length <= MAX_MESSAGE,
        }
    }

    /// Returns the status with which it fails if it [is not valid](Self::is_valid), and why.
    #[cold]
    pub fn failure(&self, transport: Transport, mtu: Mtu) -> (Status, Reason) {
        let length = self.length;
        match self.operation {
            Operation::Invalid(malformed) => malformed.failure(),
            Operation::Datagram { .. } if length > mtu.bytes() => {
                Malformed::Datagram { length, mtu }.failure()
            }
            operation if !operation.suits(transport) => match operation {
                Operation::Flush { .. } if transport == Transport::Rc => {
                    (Status::LocalOperation, Reason::FlushType)
                }
                _ => (Status::LocalOperation, Reason::NotOnTransport { transport }),
            },
            Operation::Atomic(..) if length < 8 => {
                (Status::LocalLength, Reason::ShortAtomic { length })
            }
            _ => Malformed::Length.failure(),
        }
    }

    /// Returns what a fatal NAK with `status` tells of it.
    pub(crate) fn reason_for_nak(&self, status: Status) -> Reason {
        let length = self.length;
        match (status, self.operation) {
            (
                Status::RemoteAccess,
                Operation::Write(target, _)
                | Operation::Read(target)
                | Operation::Atomic(target, _)
                | Operation::Flush { target, .. },
            ) => Reason::RemoteAccess {
                key: target.key,
                address: target.address,
                length,
            },
            (Status::RemoteAccess, _) => Reason::RemoteAccessError,
            (Status::RemoteInvalidRequest, Operation::Send(_)) => {
                Reason::RemoteInvalidSend { length }
            }
            (Status::RemoteInvalidRequest, _) => Reason::RemoteInvalidRequest,
            _ => Reason::RemoteOperation,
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
