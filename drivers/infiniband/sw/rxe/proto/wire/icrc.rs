// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC (ICRC), with one call of the CRC routine for each packet.
//!
//! It covers eight bytes of ones in place of an LRH, the IP and UDP headers, and the packet. Fields
//! that routers may change are taken as ones (IBTA annex A17).
//!
//! The CRC of the IP and UDP headers is computed once for a flow, as a [`Seed`]. A CRC is linear,
//! so what differs between the packets of a flow can be added to that state by table lookups: the
//! length fields, the IPv4 ID, and the masked byte of the BTH that has FECN and BECN.

use core::net::Ipv6Addr;

use super::{
    Pieces,
    ICRC,
    UDP_PORT, //
};

/// Continues a little-endian CRC-32 state over some bytes, with no inversion before or after.
pub trait Crc: Fn(u32, &[u8]) -> u32 {}

impl<F: Fn(u32, &[u8]) -> u32> Crc for F {}

const POLYNOMIAL: u32 = 0xedb8_8320;
/// The CRC state after the eight bytes of ones that stand for the LRH.
const AFTER_LINK_HEADER: u32 = 0xdebb_20e3;

/// Returns, for each value of a byte, what it contributes to the CRC state `bits` bits after the
/// byte's start. If `bits` is negative the CRC is run backward, to a state before the byte.
#[expect(
    clippy::indexing_slicing,
    clippy::arithmetic_side_effects,
    reason = "evaluated at compile time"
)]
const fn effects(bits: i32) -> [u32; 256] {
    let mut table = [0; 256];
    let mut byte = 0u32;
    while byte < 256 {
        let (mut state, mut step) = (byte, 0);
        while step < bits.abs() {
            state = match (bits > 0, state & 1, state >> 31) {
                (true, low, _) => (state >> 1) ^ (low * POLYNOMIAL),
                (false, _, high) => ((state ^ (high * POLYNOMIAL)) << 1) | high,
            };
            step += 1;
        }
        table[byte as usize] = state;
        byte += 1;
    }
    table
}

/// What each value of a 16-bit header field contributes to the CRC state at the start of the BTH.
/// There is a table for each of its bytes.
struct Field([u32; 256], [u32; 256]);

impl Field {
    /// Computes the tables for a field that starts `distance` bytes before the BTH.
    #[expect(clippy::arithmetic_side_effects, reason = "evaluated at compile time")]
    const fn at(distance: i32) -> Self {
        Self(effects(distance * 8), effects(distance * 8 - 8))
    }

    #[inline(always)]
    fn effect(&self, value: u16) -> u32 {
        let [high, low] = value.to_be_bytes();
        effect(&self.0, high) ^ effect(&self.1, low)
    }
}

static IPV6_LENGTH: Field = Field::at(44);
static IPV4_LENGTH: Field = Field::at(26);
static IPV4_ID: Field = Field::at(24);
static UDP_LENGTH: Field = Field::at(4);
/// The masked byte is four bytes into the BTH.
static MASKED: [u32; 256] = effects(-4 * 8);

#[inline(always)]
fn effect(table: &[u32; 256], byte: u8) -> u32 {
    table.get(usize::from(byte)).copied().unwrap_or(0)
}

/// The fields of the IP and UDP headers that the ICRC covers and that a flow's packets share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowHeaders {
    /// The source address. An IPv4 one is in its mapped form.
    pub source: Ipv6Addr,
    /// The destination address.
    pub destination: Ipv6Addr,
    /// The UDP source port.
    pub source_port: u16,
    /// The IPv4 flags and fragment offset.
    pub fragment: u16,
}

impl FlowHeaders {
    /// Computes the part of the ICRC that the flow's packets have in common.
    pub fn seed(&self, crc: impl Crc) -> Seed {
        let (mut bytes, mut end) = ([0xff; 48], 0usize);
        let mut add = |part: &[u8]| {
            for (slot, byte) in bytes.iter_mut().skip(end).zip(part) {
                *slot = *byte;
            }
            end = end.wrapping_add(part.len());
        };
        let ipv4 = self
            .source
            .to_ipv4_mapped()
            .zip(self.destination.to_ipv4_mapped());
        if let Some((source, destination)) = ipv4 {
            let [f0, f1] = self.fragment.to_be_bytes();
            add(&[0x45, 0xff, 0, 0, 0, 0, f0, f1, 0xff, 17, 0xff, 0xff]);
            add(&source.octets());
            add(&destination.octets());
        } else {
            add(&[0x6f, 0xff, 0xff, 0xff, 0, 0, 17, 0xff]);
            add(&self.source.octets());
            add(&self.destination.octets());
        }
        add(&self.source_port.to_be_bytes());
        add(&UDP_PORT.to_be_bytes());
        add(&[0, 0, 0xff, 0xff]);
        Seed {
            state: crc(AFTER_LINK_HEADER, bytes.get(..end).unwrap_or(&[])),
            ipv4: ipv4.is_some(),
        }
    }
}

/// The state of the CRC after the headers of an [`FlowHeaders`], with lengths and ID of zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seed {
    state: u32,
    ipv4: bool,
}

impl Seed {
    /// Returns whether the packets have an ID, which IPv6 ones do not.
    pub(super) fn covers_id(&self) -> bool {
        self.ipv4
    }

    /// Returns the state from which the CRC over `body`, a packet without its ICRC, continues.
    #[inline(always)]
    fn before(&self, id: u16, body: Pieces<'_>) -> u32 {
        // The UDP header and the ICRC count too.
        let length = u16::try_from(body.len()).unwrap_or(0).wrapping_add(12);
        let network = match self.ipv4 {
            true => IPV4_LENGTH.effect(length.wrapping_add(20)) ^ IPV4_ID.effect(id),
            false => IPV6_LENGTH.effect(length),
        };
        let masked = effect(&MASKED, body.first().get(4).map_or(0, |byte| !byte));
        self.state ^ network ^ UDP_LENGTH.effect(length) ^ masked
    }

    #[inline(always)]
    fn compute(&self, id: u16, body: Pieces<'_>, crc: impl Crc) -> [u8; ICRC] {
        let state = self.before(id, body);
        let state = match body.contiguous() {
            Some(bytes) => crc(state, bytes),
            None => body.iter().fold(state, crc),
        };
        (!state).to_le_bytes()
    }

    /// Fills in the last four bytes of `packet`, which will travel with the IPv4 ID `id`.
    #[inline]
    pub fn write_icrc(&self, id: u16, packet: &mut [u8], crc: impl Crc) {
        self.write_icrc_while_filling(id, packet, |state, body| Some(crc(state, body)));
    }

    /// As [`Self::write_icrc`], for a packet that has only its headers so far. `fill` gets all but
    /// the last four bytes. It must complete those, and continue a CRC state over them.
    #[inline(always)]
    pub fn write_icrc_while_filling(
        &self,
        id: u16,
        packet: &mut [u8],
        fill: impl FnOnce(u32, &mut [u8]) -> Option<u32>,
    ) -> Option<()> {
        let (body, icrc) = packet.split_last_chunk_mut()?;
        *icrc = (!fill(self.before(id, Pieces::from(&*body)), body)?).to_le_bytes();
        Some(())
    }

    /// Returns whether `packet`, which came with the IPv4 ID `id`, is intact.
    #[inline(always)]
    pub fn verify<'a>(&self, id: u16, packet: impl Into<Pieces<'a>>, crc: impl Crc) -> bool {
        let packet = packet.into();
        match packet.contiguous() {
            Some(bytes) => bytes
                .split_last_chunk()
                .is_some_and(|(body, icrc)| *icrc == self.compute(id, body.into(), crc)),
            None => self.verify_pieces(id, packet, crc),
        }
    }

    #[inline(never)]
    fn verify_pieces(&self, id: u16, packet: Pieces<'_>, crc: impl Crc) -> bool {
        packet
            .trim(0, ICRC)
            .is_some_and(|body| packet.read(body.len()) == Some(self.compute(id, body, crc)))
    }
}
