// SPDX-License-Identifier: GPL-2.0

//! Packets in several pieces, as a NIC with small buffers delivers them.

use roce::wire::{
    Pieces,
    MAX_HEADERS, //
};

/// Cuts `packet` in three after its headers. Any two numbers choose the places.
pub fn cut(packet: &[u8], places: [usize; 2]) -> (&[u8], [&[u8]; 2]) {
    let headers = MAX_HEADERS.min(packet.len());
    let (first, rest) = packet.split_at(headers + places[0] % (packet.len() - headers + 1));
    (first, rest.split_at(places[1] % (rest.len() + 1)).into())
}

/// Returns a copy of the bytes.
pub fn joined(pieces: Pieces<'_>) -> Vec<u8> {
    pieces.iter().collect::<Vec<_>>().concat()
}
