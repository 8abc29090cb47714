// SPDX-License-Identifier: GPL-2.0

//! What the transport needs to know of a queue pair.

use crate::access::Access;

/// The longest message, in bytes (IBTA C9-94).
pub const MAX_MESSAGE: u32 = 1 << 31;
/// The most READs and atomics that a QP can have outstanding, in either role.
pub const MAX_RD_ATOMIC: u8 = 128;
/// The most packets that a requester has in flight. A responder drops a request that is this far
/// ahead of the expected PSN, instead of queueing it as out of order.
pub const MAX_WINDOW: u32 = 4096;
/// The default P_Key, with full membership (IBTA 10.9.1.2). The P_Key table has no other entry.
pub const DEFAULT_PKEY: u16 = 0xffff;

/// A 24-bit QP number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Qpn(u32);

impl Qpn {
    /// QP 1, the general services interface (GSI) of each device.
    pub const GSI: Self = Self(1);
    /// The destination of multicast packets.
    pub const MULTICAST: Self = Self(0xff_ffff);

    /// Takes the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & 0xff_ffff)
    }

    /// Returns the number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// A transport service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connection.
    Rc,
    /// Unreliable connection.
    Uc,
    /// Unreliable datagram, which the GSI QP uses too.
    Ud,
}

/// The state of a QP (IBTA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// As created.
    Reset,
    /// Receives may be posted.
    Init,
    /// Ready to receive.
    Rtr,
    /// Ready to send.
    Rts,
    /// SQD: send WQEs that have begun are finished, and no other begins.
    SendDrain,
    /// SQE: send WQEs are flushed, while receiving goes on. Only for UC and UD.
    SendError,
    /// All WQEs are flushed.
    Error,
}

impl State {
    /// Returns whether the responder executes the peer's requests in this state.
    #[inline]
    pub fn receives(self) -> bool {
        !matches!(self, Self::Reset | Self::Init | Self::Error)
    }

    /// Returns whether the requester transmits and takes responses in this state.
    #[inline]
    pub fn sends(self) -> bool {
        matches!(self, Self::Rts | Self::SendDrain)
    }
}

/// A path MTU: the payload of a full packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mtu(u8);

impl Mtu {
    /// 256 bytes.
    pub const MIN: Self = Self(1);
    /// 4096 bytes.
    pub const MAX: Self = Self(5);

    /// Parses the IBTA's code (`enum ib_mtu`), 1 to 5.
    pub fn from_code(code: u32) -> Option<Self> {
        u8::try_from(code)
            .ok()
            .filter(|code| (1..=5).contains(code))
            .map(Self)
    }

    /// Returns the largest MTU of at most `bytes`, or else the smallest MTU.
    pub fn fitting(bytes: u32) -> Self {
        (2..=5)
            .rev()
            .map(Self)
            .find(|mtu| mtu.bytes() <= bytes)
            .unwrap_or(Self::MIN)
    }

    /// Returns the IBTA's code.
    pub fn code(self) -> u8 {
        self.0
    }

    /// Returns the size.
    #[inline]
    pub fn bytes(self) -> u32 {
        self.payload_of(1)
    }

    /// Returns the payload of `packets` full packets of one message.
    #[inline]
    pub fn payload_of(self, packets: u32) -> u32 {
        packets.wrapping_shl(self.shift())
    }

    /// Returns how many packets carry a message of `length` bytes. An empty message takes one.
    #[inline]
    pub fn packets(self, length: u32) -> u32 {
        length
            .saturating_sub(1)
            .wrapping_shr(self.shift())
            .wrapping_add(1)
    }

    #[inline]
    fn shift(self) -> u32 {
        u32::from(self.0).wrapping_add(7)
    }
}

/// The settings of a QP that its two halves act on.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    /// The transport service.
    pub transport: Transport,
    /// The QP's own number.
    pub qpn: Qpn,
    /// The number of the connected QP.
    pub peer: Qpn,
    /// Whether receive WQEs come from an SRQ, which this QP must not flush.
    pub shared_receives: bool,
    /// The path MTU.
    pub mtu: Mtu,
    /// The Q_Key, for datagrams.
    pub qkey: u32,
    /// The operations that the peer may ask for (`qp_access_flags`).
    pub access: Access,
    /// The local ACK timeout, as a code for [`crate::time::ack_timeout`].
    pub timeout: u8,
    /// How many ACK timeouts in a row are retried (`retry_cnt`).
    pub retries: u8,
    /// How many RNR NAKs in a row are retried (`rnr_retry`). Seven means no limit (IBTA).
    pub rnr_retries: u8,
    /// The wait that our RNR NAKs ask for (`min_rnr_timer`), as a code for
    /// [`crate::time::rnr_wait`].
    pub rnr_timer: u8,
    /// How many READs and atomics we may have outstanding.
    pub max_rd_atomic: u8,
    /// The most that may be sent, in Mbit/s. Zero sets no limit.
    pub static_rate: u32,
}

impl Attributes {
    /// Returns the settings of a new QP.
    pub fn new(transport: Transport, qpn: Qpn) -> Self {
        Self {
            transport,
            qpn,
            peer: Qpn::default(),
            shared_receives: false,
            mtu: Mtu::MIN,
            qkey: 0,
            access: Access::NONE,
            timeout: 0,
            retries: 0,
            rnr_retries: 0,
            rnr_timer: 0,
            max_rd_atomic: 0,
            static_rate: 0,
        }
    }
}
