// SPDX-License-Identifier: GPL-2.0

//! What can go wrong, in the terms of each party that is told: completion statuses and events for
//! the consumer, and NAKs for the peer.

/// The outcome of a work request, with the values of the verbs interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It was carried out.
    Success = 0,
    /// The message does not suit its buffers.
    LocalLength = 1,
    /// The request makes no sense on this QP.
    LocalOperation = 2,
    /// An L_Key does not allow the access to its buffer.
    LocalProtection = 4,
    /// The WQE was flushed, because the QP is in an error state.
    Flushed = 5,
    /// A memory window could not be bound, or a local invalidate of any key has failed. The latter
    /// is for programs that were written for NICs; the C driver gives [`Self::LocalOperation`].
    MwBind = 6,
    /// The response does not suit the request.
    BadResponse = 7,
    /// The WRITE with immediate data that took this receive could not use its memory.
    LocalAccess = 8,
    /// The peer found the request invalid.
    RemoteInvalidRequest = 9,
    /// The R_Key does not allow the access.
    RemoteAccess = 10,
    /// The peer could not execute a valid request, for example because of a bad receive WQE.
    RemoteOperation = 11,
    /// The peer did not respond within the retry count.
    RetryExceeded = 12,
    /// The peer had no receive WQE within the RNR retry count.
    RnrRetryExceeded = 13,
}

/// An asynchronous event of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Communication established: a request has arrived in the RTR state.
    Established,
    /// The send queue has drained.
    Drained,
    /// The peer sent an invalid request.
    RequestError,
    /// The peer broke the access rules.
    AccessError,
    /// The responder has failed for a reason of its own.
    Fatal,
    /// A QP in the error state will take no more WQEs from its SRQ.
    LastWqeReached,
}

/// The syndrome of an AETH, its first byte (IBTA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    /// ACK: all requests up to and including this PSN have been executed.
    Ack,
    /// RNR NAK: there was no receive WQE for this PSN. The value is the code of the time to wait.
    RnrNak(u8),
    /// NAK: a later packet has arrived, and this PSN is missing.
    PsnSeqError,
    /// A fatal NAK: the request with this PSN fails with this status.
    FatalNak(Status),
}

impl Syndrome {
    /// Parses the byte, unless its value is reserved.
    #[inline]
    pub fn parse(byte: u8) -> Option<Self> {
        Some(match byte {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::RnrNak(byte & 31),
            0x60 => Self::PsnSeqError,
            0x61 => Self::FatalNak(Status::RemoteInvalidRequest),
            0x62 => Self::FatalNak(Status::RemoteAccess),
            0x63 => Self::FatalNak(Status::RemoteOperation),
            _ => return None,
        })
    }

    /// Returns the byte. An ACK has the invalid credit count, which tells the requester that there
    /// is no end-to-end flow control (IBTA). The C driver sends the same.
    #[inline]
    pub fn emit(self) -> u8 {
        match self {
            Self::Ack => 0x1f,
            Self::RnrNak(code) => 0x20 | code & 31,
            Self::PsnSeqError => 0x60,
            Self::FatalNak(Status::RemoteInvalidRequest) => 0x61,
            Self::FatalNak(Status::RemoteAccess) => 0x62,
            Self::FatalNak(_) => 0x63,
        }
    }
}

/// Why a responder cannot carry out a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResponderError {
    /// The opcode, a length or an alignment is wrong, or the QP does not allow the operation.
    Invalid,
    /// The key, the range or a right of the memory is wrong.
    Access,
    /// The same, in a WRITE with immediate data that has consumed a receive WQE. The error goes to
    /// that WQE's completion instead of an event (IBTA C9-222.1).
    AccessWithReceive,
    /// The receive WQE is too short for the message.
    ShortReceive,
    /// The receive WQE is malformed, or its memory cannot be written.
    BadReceive(Status),
    /// The responder itself has failed. Only an injected fault causes this.
    Internal,
}

/// How the consumer learns of a [`ResponderError`].
pub(crate) enum LocalNotice {
    Event(Event),
    Receive(Status),
}

impl ResponderError {
    /// Returns the status in the peer's NAK, and the notice for the consumer (IBTA, responder
    /// errors).
    pub(crate) fn nak_and_notice(self) -> (Status, LocalNotice) {
        match self {
            Self::Invalid => (
                Status::RemoteInvalidRequest,
                LocalNotice::Event(Event::RequestError),
            ),
            Self::Access => (Status::RemoteAccess, LocalNotice::Event(Event::AccessError)),
            Self::AccessWithReceive => (
                Status::RemoteAccess,
                LocalNotice::Receive(Status::LocalAccess),
            ),
            Self::ShortReceive => (
                Status::RemoteInvalidRequest,
                LocalNotice::Receive(Status::LocalLength),
            ),
            Self::BadReceive(status) => (Status::RemoteOperation, LocalNotice::Receive(status)),
            Self::Internal => (Status::RemoteOperation, LocalNotice::Event(Event::Fatal)),
        }
    }
}
