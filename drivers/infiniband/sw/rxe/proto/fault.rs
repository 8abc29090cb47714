// SPDX-License-Identifier: GPL-2.0

//! What can go wrong, in the terms of each party that is told: completion statuses for the
//! consumer, NAKs for the peer, events for the QP's owner and counters for the operator.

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
    /// A memory window could not be bound, or a key could not be invalidated.
    Bind = 6,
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
    Refused(Status),
}

impl Syndrome {
    /// Parses the byte, unless its value is reserved.
    #[inline]
    pub fn parse(byte: u8) -> Option<Self> {
        Some(match byte {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::RnrNak(byte & 31),
            0x60 => Self::PsnSeqError,
            0x61 => Self::Refused(Status::RemoteInvalidRequest),
            0x62 => Self::Refused(Status::RemoteAccess),
            0x63 => Self::Refused(Status::RemoteOperation),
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
            Self::Refused(Status::RemoteInvalidRequest) => 0x61,
            Self::Refused(Status::RemoteAccess) => 0x62,
            Self::Refused(_) => 0x63,
        }
    }
}

/// Why a responder cannot carry out a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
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
}

/// How the owner of a QP learns of a [`Fault`].
pub(crate) enum Report {
    Event(Event),
    Receive(Status),
}

impl Fault {
    /// Returns the NAK for the peer, and the report for the owner (IBTA, responder errors).
    pub(crate) fn reports(self) -> (Syndrome, Report) {
        let (remote, local) = match self {
            Self::Invalid => (
                Status::RemoteInvalidRequest,
                Report::Event(Event::RequestError),
            ),
            Self::Access => (Status::RemoteAccess, Report::Event(Event::AccessError)),
            Self::AccessWithReceive => (Status::RemoteAccess, Report::Receive(Status::LocalAccess)),
            Self::ShortReceive => (
                Status::RemoteInvalidRequest,
                Report::Receive(Status::LocalLength),
            ),
            Self::BadReceive(status) => (Status::RemoteOperation, Report::Receive(status)),
        };
        (Syndrome::Refused(remote), local)
    }
}

macro_rules! counters {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// Something that is counted for the operator. Names are never changed or reused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $meaning] $variant,)*
        }

        impl Counter {
            /// The name of each counter, in the order of their values.
            pub const NAMES: &'static [&'static core::ffi::CStr] = &[$($name,)*];

            /// Returns its name.
            pub fn name(self) -> &'static core::ffi::CStr {
                Self::NAMES.get(self as usize).copied().unwrap_or_default()
            }

            /// Returns whether it counts packets that are dropped here, on their way in or out.
            pub fn is_drop(self) -> bool {
                match self {
                    Self::SendError => true,
                    _ => self.name().to_bytes_with_nul().starts_with(b"drop_"),
                }
            }
        }
    };
}

counters! {
    SentPackets c"sent_pkts" "Packets handed to the network.",
    ReceivedPackets c"rcvd_pkts" "Packets that reached their QP intact.",
    DuplicateRequest c"duplicate_request" "Requests that had been carried out already.",
    OutOfSequenceRequest c"out_of_seq_request" "Gaps in the requests that were reported to the peer.",
    ReceivedRnr c"rcvd_rnr_err" "RNR NAKs received.",
    SentRnr c"send_rnr_err" "RNR NAKs sent.",
    ReceivedSequenceNak c"rcvd_seq_err" "Sequence NAKs received.",
    Deferred c"ack_deferred" "Times that a sender's work was left to an engine.",
    RetryExceeded c"retry_exceeded_err" "Requests that ran out of retries.",
    RnrRetryExceeded c"retry_rnr_exceeded_err" "Requests that ran out of RNR retries.",
    Retry c"completer_retry_err" "Times that a sender went back to resend.",
    SendError c"send_err" "Packets that the network stack refused.",
    LinkDowned c"link_downed" "Times that the port went down.",
    Sends c"rdma_sends" "SENDs completed.",
    Receives c"rdma_recvs" "Receives completed.",
    SentBytes c"sent_bytes" "Bytes in the packets sent, with their IP headers.",
    ReceivedBytes c"rcvd_bytes" "Bytes in the packets received, with their IP headers.",
    OutOfSequence c"out_of_sequence" "Packets that arrived early.",
    PacketSequenceError c"packet_seq_err" "Sequence NAKs received.",
    AckTimeout c"local_ack_timeout_err" "ACK timeouts.",
    EcnMarked c"np_ecn_marked_roce_packets" "Packets that arrived with a congestion mark.",
    CnpSent c"np_cnp_sent" "Congestion notifications sent.",
    CnpHandled c"rp_cnp_handled" "Congestion notifications received.",
    Probe c"tail_loss_probes" "Packets resent because the peer had fallen silent.",
    DropIpHeader c"drop_ip_header" "Dropped: IP options or extension headers.",
    DropLength c"drop_length" "Dropped: too short for its headers, or of an impossible length.",
    DropVersion c"drop_version" "Dropped: unknown header version.",
    DropOpcode c"drop_opcode" "Dropped: unknown opcode.",
    DropIcrc c"drop_icrc" "Dropped: wrong ICRC.",
    DropPkey c"drop_pkey" "Dropped: wrong P_Key.",
    DropQkey c"drop_qkey" "Dropped: wrong Q_Key.",
    DropNoQp c"drop_no_qp" "Dropped: no such QP or multicast group.",
    DropTransport c"drop_transport" "Dropped: the opcode is of another transport.",
    DropState c"drop_qp_state" "Dropped: the QP's state takes no such packet.",
    DropAddress c"drop_address" "Dropped: not from the QP's peer, or not to its address.",
    DropBacklog c"drop_backlog" "Dropped: too much was waiting for the QP.",
    DropNoMemory c"drop_no_memory" "Dropped: memory was short.",
    DropEarly c"drop_early" "Dropped: early, and could not be held.",
    DropStale c"drop_stale" "Dropped: a response or repeat that nothing waits for.",
    DropNoReceive c"drop_no_receive" "Dropped: an unreliable message found no receive.",
    DropUnreliable c"drop_unreliable" "Dropped: part of an unreliable message that is broken or refused.",
    RequesterAccessError c"req_remote_access_errors" "Requests whose key, range or right the peer refused.",
    RequesterInvalidRequest c"req_remote_invalid_request" "Requests that the peer found invalid.",
    ResponderAccessError c"resp_remote_access_errors" "Requests whose key, range or right was refused here.",
    ResponderInvalidRequest c"resp_invalid_request" "Requests that were found invalid here.",
    MtuMismatch c"path_mtu_mismatch" "Packets of a size that the path MTU rules out, and path MTUs above the port's.",
    DuplicateMismatch c"duplicate_mismatch" "Duplicates that differed from the original, and so stopped their QP.",
    DropSuperseded c"drop_superseded" "Dropped: waiting behind a READ's responses when the peer went back.",
}
