// SPDX-License-Identifier: GPL-2.0

//! Parsing and emitting packets by the opcode table.

use core::num::{
    NonZeroU64,
    NonZeroU8, //
};

use super::{
    opcode::HeaderOffset,
    Half,
    ImmOrIethKind,
    Opcode,
    PacketKind,
    Pieces,
    Position,
    BTH,
    ICRC, //
};
use crate::{
    access::{
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    fault::Syndrome,
    psn::Psn,
    qp::{
        Qpn,
        Transport,
        DEFAULT_PKEY, //
    },
    wqe::ImmOrIeth,
};

const SOLICITED: u8 = 0x80;
/// The MigReq bit. Set, it means "migrated", the state of a QP without an alternate path (IBTA).
const MIGRATED: u8 = 0x40;
const VERSION: u8 = 0x0f;
const BECN: u8 = 0x40;
const ACK_REQUEST: u8 = 0x80;
/// The size of a packet that has only a BTH and an ICRC.
const SHORTEST_PACKET: usize = BTH as usize + ICRC;

/// The fields of all transport headers. Those that the opcode lacks are zero, or are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// BTH: the receiving QP.
    pub qpn: Qpn,
    /// BTH: the sequence number.
    pub psn: Psn,
    /// BTH: the receiver is to get a solicited event.
    pub solicited: bool,
    /// BTH: MigReq is clear, by which the workarounds for the C driver recognise it: it never sets
    /// the bit. We do, as the IBTA has any QP do in the migrated state. A NIC whose QP has an
    /// alternate path and is in the armed or rearm state clears it too, and so gets the
    /// workarounds.
    pub migreq_clear: bool,
    /// BTH: AckReq, which asks the responder for an ACK.
    pub ack_request: bool,
    /// DETH: the Q_Key.
    pub qkey: u32,
    /// DETH: the sending QP.
    pub source: Qpn,
    /// FETH: the selectivity level in bits 4 and 5, and the placement types below.
    pub flush: u8,
    /// RETH and AtomicETH: the R_Key and the virtual address.
    pub target: RemoteAddr,
    /// RETH: the DMA length, which is that of the whole message.
    pub length: u32,
    /// AtomicETH: what to swap in or add. AtomicAckETH: the original value.
    pub value: u64,
    /// AtomicETH: what to compare with.
    pub compare: u64,
    /// AETH: the syndrome.
    pub syndrome: u8,
    /// AETH: the message sequence number.
    pub msn: u32,
    /// Immediate data or IETH.
    pub imm_or_ieth: ImmOrIeth,
}

/// Returns `N` bytes at `offset` in the header at `at`.
#[inline(always)]
fn get<const N: usize>(bytes: &[u8], at: HeaderOffset, offset: usize) -> Option<[u8; N]> {
    let start = usize::from(at?.get()).wrapping_add(offset);
    bytes.get(start..)?.first_chunk().copied()
}

/// Stores `value` at `offset` in the header at `at`, if there is one.
#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], at: HeaderOffset, offset: usize, value: [u8; N]) {
    let start = at.map(|at| usize::from(at.get()).wrapping_add(offset));
    if let Some(field) = start.and_then(|start| bytes.get_mut(start..)?.first_chunk_mut()) {
        *field = value;
    }
}

impl Header {
    fn parse_extensions(&mut self, opcode: &Opcode, bytes: &[u8]) {
        let word = |at, offset| get(bytes, at, offset).map_or(0, u32::from_be_bytes);
        let long = |at, offset| get(bytes, at, offset).map_or(0, u64::from_be_bytes);
        let memory = opcode.reth.or(opcode.atomic_eth);
        self.qkey = word(opcode.deth, 0);
        self.source = Qpn::new(word(opcode.deth, 4));
        [.., self.flush] = word(opcode.feth, 0).to_be_bytes();
        self.target = RemoteAddr {
            address: long(memory, 0),
            key: Key(word(memory, 8)),
        };
        self.length = word(opcode.reth, 12);
        self.value = long(opcode.atomic_eth, 12) | long(opcode.atomic_ack_eth, 0);
        self.compare = long(opcode.atomic_eth, 20);
        [self.syndrome, ..] = word(opcode.aeth, 0).to_be_bytes();
        self.msn = word(opcode.aeth, 0) & 0xff_ffff;
        self.imm_or_ieth = match opcode.imm_or_ieth_kind {
            ImmOrIethKind::None => ImmOrIeth::None,
            ImmOrIethKind::Immediate => {
                ImmOrIeth::Immediate(word(opcode.imm_or_ieth, 0).to_be_bytes())
            }
            ImmOrIethKind::Invalidate => ImmOrIeth::Invalidate(Key(word(opcode.imm_or_ieth, 0))),
        };
    }

    fn emit_extensions(&self, opcode: &Opcode, bytes: &mut [u8]) {
        let memory = opcode.reth.or(opcode.atomic_eth);
        let aeth = (u32::from(self.syndrome) << 24) | self.msn & 0xff_ffff;
        put(bytes, opcode.deth, 0, self.qkey.to_be_bytes());
        put(bytes, opcode.deth, 4, self.source.get().to_be_bytes());
        put(bytes, opcode.feth, 0, [0, 0, 0, self.flush]);
        put(bytes, memory, 0, self.target.address.to_be_bytes());
        put(bytes, memory, 8, self.target.key.0.to_be_bytes());
        put(bytes, opcode.reth, 12, self.length.to_be_bytes());
        put(bytes, opcode.atomic_eth, 12, self.value.to_be_bytes());
        put(bytes, opcode.atomic_eth, 20, self.compare.to_be_bytes());
        put(bytes, opcode.aeth, 0, aeth.to_be_bytes());
        put(bytes, opcode.atomic_ack_eth, 0, self.value.to_be_bytes());
        match self.imm_or_ieth {
            ImmOrIeth::None => {}
            ImmOrIeth::Immediate(data) => put(bytes, opcode.imm_or_ieth, 0, data),
            ImmOrIeth::Invalidate(key) => put(bytes, opcode.imm_or_ieth, 0, key.0.to_be_bytes()),
        }
        match opcode.kind {
            PacketKind::Cnp => put(bytes, NonZeroU8::new(BTH), 0, [0; 16]),
            // These eight bytes are payload, which is not byte-swapped.
            PacketKind::AtomicWrite => put(bytes, opcode.reth, 16, self.value.to_ne_bytes()),
            _ => {}
        }
    }
}

/// Returns the QP and the half that a packet is for, or the counter of why it must be dropped.
#[inline]
pub fn peek(bytes: &[u8]) -> Result<(Qpn, Half), Counter> {
    let &[code, _, _, _, _, a, b, c, ..] = bytes
        .first_chunk::<SHORTEST_PACKET>()
        .ok_or(Counter::DropLength)?;
    let opcode = Opcode::parse(code).ok_or(Counter::DropOpcode)?;
    Ok((Qpn::new(u32::from_be_bytes([0, a, b, c])), opcode.half()))
}

/// Returns the first eight bytes of the BTH, which have the opcode and the QP number. Packets for
/// which these are equal get the same result from [`peek`], so comparing them saves that call.
#[inline(always)]
pub fn bth_prefix(bytes: &[u8]) -> Option<[u8; 8]> {
    bytes
        .first_chunk::<SHORTEST_PACKET>()?
        .first_chunk()
        .copied()
}

/// Returns whether the ECN bits of `traffic_class` say "congestion experienced" (RFC 3168).
#[inline]
pub fn is_congested(traffic_class: u8) -> bool {
    traffic_class & 3 == 3
}

/// A packet that has arrived.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// Its opcode.
    pub opcode: &'static Opcode,
    /// Its headers.
    pub header: Header,
    /// Its data, without the padding.
    pub payload: Pieces<'a>,
    /// Whether the network has marked it for congestion.
    pub congested: bool,
}

impl<'a> Packet<'a> {
    /// Parses a UDP payload that came with `traffic_class`, or returns the counter of why it must
    /// be dropped. Its ICRC is not checked.
    #[inline(always)]
    pub fn parse(bytes: impl Into<Pieces<'a>>, traffic_class: u8) -> Result<Self, Counter> {
        let bytes = bytes.into();
        let &[code, flags, k0, k1, _, q0, q1, q2, request, p0, p1, p2] =
            bytes.first().first_chunk().ok_or(Counter::DropLength)?;
        let opcode = Opcode::parse(code).ok_or(Counter::DropOpcode)?;
        if flags & VERSION != 0 {
            return Err(Counter::DropVersion);
        }
        // Two P_Keys match if their low 15 bits are equal and at least one is a full member (IBTA).
        // Ours is a full member, so the membership bit of the packet's does not matter.
        if u16::from_be_bytes([k0, k1]) | 0x8000 != DEFAULT_PKEY {
            return Err(Counter::DropPkey);
        }
        let tail = usize::from((flags >> 4) & 3).wrapping_add(ICRC);
        let payload = bytes
            .trim(opcode.size.into(), tail)
            .filter(|payload| bytes.len() % 4 == 0 && (opcode.has_payload() || payload.is_empty()))
            .ok_or(Counter::DropLength)?;
        let mut header = Header {
            qpn: Qpn::new(u32::from_be_bytes([0, q0, q1, q2])),
            psn: Psn::new(u32::from_be_bytes([0, p0, p1, p2])),
            solicited: flags & SOLICITED != 0,
            // A CNP has MigReq clear whoever sends it.
            migreq_clear: flags & MIGRATED == 0 && opcode.kind != PacketKind::Cnp,
            ack_request: request & ACK_REQUEST != 0,
            ..Header::default()
        };
        if opcode.size != BTH {
            header.parse_extensions(opcode, bytes.first());
        }
        let congested = is_congested(traffic_class);
        Ok(Self {
            opcode,
            header,
            payload,
            congested,
        })
    }

    /// Returns the size of the payload.
    #[inline]
    pub fn length(&self) -> u32 {
        u32::try_from(self.payload.len()).unwrap_or(u32::MAX)
    }
}

/// The PSN and MSN of an ACK, packed so that one half of a QP can pass them to the other
/// atomically.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack(pub NonZeroU64);

impl Ack {
    #[inline]
    pub(crate) fn new(psn: Psn, msn: u32) -> Self {
        Self(NonZeroU64::MIN | (u64::from(psn.get()) << 8) | (u64::from(msn) << 32))
    }

    /// Returns it as a packet for `peer`.
    #[inline]
    pub fn packet(self, peer: Qpn) -> Option<Outgoing> {
        let (psn, msn) = (
            ((self.0.get() >> 8) & 0xff_ffff) as u32,
            (self.0.get() >> 32) as u32,
        );
        let header = Header {
            qpn: peer,
            psn: Psn::new(psn),
            syndrome: Syndrome::Ack.emit(),
            msn,
            ..Header::default()
        };
        Outgoing::header_only(PacketKind::Ack, header)
    }
}

/// A packet to send, or several consecutive MIDDLE packets of one message.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    /// Its opcode.
    pub opcode: &'static Opcode,
    /// Its headers. An ATOMIC_WRITE has its data in [`Header::value`].
    pub header: Header,
    /// The size of each packet's payload, which the ops fill in.
    pub payload: u32,

    /// How many packets this stands for. Each has the next PSN and the next `payload` bytes.
    pub count: u32,
}

impl Outgoing {
    /// Returns an RC packet that is a whole message, with no payload for the ops to fill in.
    #[inline]
    pub(crate) fn header_only(kind: PacketKind, header: Header) -> Option<Self> {
        let opcode = Opcode::find(Transport::Rc, kind, Position::ONLY, ImmOrIethKind::None)?;
        Some(Self {
            opcode,
            header,
            payload: 0,
            count: 1,
        })
    }

    /// Returns the size of what comes before the payload.
    #[inline]
    pub fn payload_start(&self) -> usize {
        let own_data = if self.opcode.kind == PacketKind::AtomicWrite {
            8
        } else {
            0
        };
        usize::from(self.opcode.size).wrapping_add(own_data)
    }

    #[inline]
    fn padding(&self) -> u8 {
        (self.payload.wrapping_neg() & 3) as u8
    }

    /// Returns the size of the UDP payload.
    #[inline]
    pub fn size(&self) -> usize {
        let tail = usize::from(self.padding()).wrapping_add(ICRC);
        self.payload_start()
            .wrapping_add(self.payload as usize)
            .wrapping_add(tail)
    }

    /// Writes the headers and the padding of packet number `index` to `bytes`, which must be
    /// [`Self::size`] long, and returns the part that is for the payload.
    #[inline(always)]
    pub fn emit<'a>(&self, index: u32, bytes: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (header, opcode) = (&self.header, self.opcode);
        let migrated = if header.migreq_clear { 0 } else { MIGRATED };
        let flags = migrated | (self.padding() << 4) | if header.solicited { SOLICITED } else { 0 };
        // A CNP has BECN set and MigReq clear (IBTA annex A17), as Scapy's `cnp()` builds it.
        let (flags, marks) = if opcode.kind == PacketKind::Cnp {
            (0, BECN)
        } else {
            (flags, 0)
        };
        let request = if header.ack_request { ACK_REQUEST } else { 0 };
        let [k0, k1] = DEFAULT_PKEY.to_be_bytes();
        let [_, q0, q1, q2] = header.qpn.get().to_be_bytes();
        let [_, p0, p1, p2] = header.psn.get().wrapping_add(index).to_be_bytes();
        // Zero the padding and the ICRC in one store. Any other bytes that this touches are headers
        // or payload, and are written afterwards.
        *bytes.last_chunk_mut()? = [0; 8];
        *bytes.first_chunk_mut()? = [
            opcode.code,
            flags,
            k0,
            k1,
            marks,
            q0,
            q1,
            q2,
            request,
            p0,
            p1,
            p2,
        ];
        if opcode.size != BTH {
            header.emit_extensions(opcode, bytes);
        }
        bytes
            .get_mut(self.payload_start()..)?
            .get_mut(..self.payload as usize)
    }
}
