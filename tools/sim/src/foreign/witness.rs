// SPDX-License-Identifier: GPL-2.0

//! What a responder that forgets nothing could have known of a renumbered stream.

use std::collections::BTreeMap;

use roce::wire::{
    Half,
    ImmOrIethKind,
    Packet,
    PacketKind, //
};

use crate::Frame;

/// If one of `arrivals` differs in opcode or size from an earlier request with its PSN, returns how
/// many receives those before it could have completed.
pub(super) fn receives_before_contradiction(arrivals: &[Frame]) -> Option<usize> {
    let (mut seen, mut receives) = (BTreeMap::new(), 0);
    for frame in arrivals {
        let packet = Packet::parse(&frame.bytes, 0).expect("a model emits valid packets");
        let (opcode, shape) = (packet.opcode, (packet.opcode.code, packet.length()));
        if opcode.half() != Half::Responder {
            continue;
        }
        match seen.insert(packet.header.psn.get(), shape) {
            Some(earlier) if earlier != shape => return Some(receives),
            Some(_) => {}
            None => {
                let notifies = opcode.kind == PacketKind::Send
                    || opcode.imm_or_ieth_kind != ImmOrIethKind::None;
                receives += usize::from(notifies && opcode.position.last);
            }
        }
    }
    None
}
