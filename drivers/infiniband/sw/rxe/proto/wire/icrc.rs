// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC, with one pass of the host's CRC routine for each packet.
//!
//! It covers the IP and UDP headers and the packet, with the fields that routers change taken as
//! ones. A CRC is linear, so the two things that differ between the packets of a batch, the IPv4
//! ID and a masked byte inside the BTH, become corrections to the starting state.

use core::net::Ipv6Addr;

use super::UDP_PORT;

/// Continues a little-endian CRC-32 state over some bytes, with no inversion before or after.
pub trait Crc: Fn(u32, &[u8]) -> u32 {}

impl<F: Fn(u32, &[u8]) -> u32> Crc for F {}

const POLYNOMIAL: u32 = 0xedb8_8320;
/// The state after the eight bytes of ones that stand for the link header.
const AFTER_LINK_HEADER: u32 = 0xdebb_20e3;

/// Returns what each value of a byte adds to the state, `bits` bits after or before its start.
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

/// The ID starts 24 bytes before the BTH, and the masked byte 4 bytes into it.
static ID_HIGH: [u32; 256] = effects(24 * 8);
static ID_LOW: [u32; 256] = effects(23 * 8);
static MASKED: [u32; 256] = effects(-4 * 8);

#[inline]
fn effect(table: &[u32; 256], byte: u8) -> u32 {
    table.get(usize::from(byte)).copied().unwrap_or(0)
}

/// The fields of the IP and UDP headers that the ICRC covers and that a flow's packets share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The sender's address. An IPv4 one is in its mapped form.
    pub source: Ipv6Addr,
    /// The receiver's address.
    pub destination: Ipv6Addr,
    /// The sender's port.
    pub source_port: u16,
    /// The IPv4 flags and fragment offset.
    pub fragment: u16,
}

impl Envelope {
    /// Does the work that packets of `size` bytes have in common.
    pub fn seed(&self, size: usize, crc: impl Crc) -> Seed {
        let length = u16::try_from(size).unwrap_or(0).wrapping_add(8);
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
            let ([l0, l1], [f0, f1]) = (
                length.wrapping_add(20).to_be_bytes(),
                self.fragment.to_be_bytes(),
            );
            add(&[0x45, 0xff, l0, l1, 0, 0, f0, f1, 0xff, 17, 0xff, 0xff]);
            add(&source.octets());
            add(&destination.octets());
        } else {
            let [l0, l1] = length.to_be_bytes();
            add(&[0x6f, 0xff, 0xff, 0xff, l0, l1, 17, 0xff]);
            add(&self.source.octets());
            add(&self.destination.octets());
        }
        add(&self.source_port.to_be_bytes());
        add(&UDP_PORT.to_be_bytes());
        add(&length.to_be_bytes());
        add(&[0xff, 0xff]);
        Seed {
            size,
            state: crc(AFTER_LINK_HEADER, bytes.get(..end).unwrap_or(&[])),
            id_mask: if ipv4.is_some() { u16::MAX } else { 0 },
        }
    }
}

/// The state of the CRC after the headers of an [`Envelope`], for packets of one size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seed {
    size: usize,
    state: u32,
    id_mask: u16,
}

impl Seed {
    /// Returns the size that it is for.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn compute(&self, id: u16, body: &[u8], crc: impl Crc) -> [u8; 4] {
        let [high, low] = (id & self.id_mask).to_be_bytes();
        let masked = body.get(4).map_or(0, |byte| !byte);
        let state =
            self.state ^ effect(&ID_HIGH, high) ^ effect(&ID_LOW, low) ^ effect(&MASKED, masked);
        (!crc(state, body)).to_le_bytes()
    }

    /// Fills in the last four bytes of `packet`, which will travel with the IPv4 ID `id`.
    #[inline]
    pub fn seal(&self, id: u16, packet: &mut [u8], crc: impl Crc) {
        if let Some((body, icrc)) = packet.split_last_chunk_mut() {
            *icrc = self.compute(id, body, crc);
        }
    }

    /// Returns whether `packet`, which came with the IPv4 ID `id`, is intact.
    #[inline]
    pub fn verify(&self, id: u16, packet: &[u8], crc: impl Crc) -> bool {
        packet
            .split_last_chunk()
            .is_some_and(|(body, icrc)| *icrc == self.compute(id, body, crc))
    }
}
