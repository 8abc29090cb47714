// SPDX-License-Identifier: GPL-2.0

//! The counters that `rdma statistic` shows. `Documentation/counters.rst` says what each counts.
//!
//! A new one goes at the end of the list below, and into that page, which a test checks.

macro_rules! counters {
    ($($variant:ident $name:literal,)*) => {
        /// Something that is counted for the operator. Names are never changed or reused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "the manual describes them")]
        pub enum Counter {
            $($variant,)*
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
    SentPackets c"sent_pkts",
    ReceivedPackets c"rcvd_pkts",
    DuplicateRequest c"duplicate_request",
    SentSequenceNak c"out_of_seq_request",
    ReceivedRnr c"rcvd_rnr_err",
    SentRnr c"send_rnr_err",
    // `PacketSequenceError` counts the same NAKs. This is the C driver's name, and that is mlx5's.
    ReceivedSequenceNak c"rcvd_seq_err",
    DeferredToEngine c"ack_deferred",
    RetryExceeded c"retry_exceeded_err",
    RnrRetryExceeded c"retry_rnr_exceeded_err",
    Retry c"completer_retry_err",
    SendError c"send_err",
    LinkDowned c"link_downed",
    Sends c"rdma_sends",
    Receives c"rdma_recvs",
    SentBytes c"sent_bytes",
    ReceivedBytes c"rcvd_bytes",
    OutOfOrderPackets c"out_of_sequence",
    PacketSequenceError c"packet_seq_err",
    AckTimeout c"local_ack_timeout_err",
    EcnMarked c"np_ecn_marked_roce_packets",
    CnpSent c"np_cnp_sent",
    CnpHandled c"rp_cnp_handled",
    Probe c"tail_loss_probes",
    DropIpHeader c"drop_ip_header",
    DropLength c"drop_length",
    DropVersion c"drop_version",
    DropOpcode c"drop_opcode",
    DropIcrc c"drop_icrc",
    DropPkey c"drop_pkey",
    DropQkey c"drop_qkey",
    DropNoQp c"drop_no_qp",
    DropTransport c"drop_transport",
    DropState c"drop_qp_state",
    DropAddress c"drop_address",
    DropBacklog c"drop_backlog",
    DropNoMemory c"drop_no_memory",
    DropOutOfOrder c"drop_early",
    DropStale c"drop_stale",
    DropNoReceive c"drop_no_receive",
    DropUnreliable c"drop_unreliable",
    RequesterAccessError c"req_remote_access_errors",
    RequesterInvalidRequest c"req_remote_invalid_request",
    ResponderAccessError c"resp_remote_access_errors",
    ResponderInvalidRequest c"resp_invalid_request",
    MtuMismatch c"path_mtu_mismatch",
    DuplicateMismatch c"duplicate_mismatch",
    DropSuperseded c"drop_superseded",
}
