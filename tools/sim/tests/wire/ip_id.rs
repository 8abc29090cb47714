// SPDX-License-Identifier: GPL-2.0

//! The IPv4 IDs that GRO has discarded are recovered, at little cost.

use std::cell::Cell;

use roce::wire::{
    IpIdHint,
    IpIdTracker,
    Seed, //
};
use sim::crc;

use super::{
    captures,
    open, //
};

/// The receiver of one flow.
struct Receiver {
    seed: Seed,
    packet: Vec<u8>,
    ip_ids: IpIdTracker,
    /// How many CRCs it has computed.
    passes: Cell<usize>,
}

impl Receiver {
    fn new() -> Self {
        let (flow_headers, _, packet) = captures::ALL
            .map(open)
            .into_iter()
            .find(|(flow_headers, ..)| flow_headers.source.to_ipv4_mapped().is_some())
            .unwrap();
        Self {
            seed: flow_headers.seed(crc),
            packet,
            ip_ids: IpIdTracker::default(),
            passes: Cell::new(0),
        }
    }

    /// Returns whether a packet that was `sent` with an ID is taken at `index` under the header
    /// `id`.
    fn takes(&mut self, sent: u16, id: u16, index: u16) -> bool {
        self.seed.write_icrc(sent, &mut self.packet, crc);
        let counted = |state, data: &[u8]| {
            self.passes.set(self.passes.get() + 1);
            crc(state, data)
        };
        let found = self.ip_ids.verify(
            self.seed,
            IpIdHint { id, index },
            (&self.packet).into(),
            counted,
        );
        assert!(found.is_none_or(|found| found == sent));
        found.is_some()
    }
}

#[test]
fn rising_ids_cost_one_crc_each() {
    let mut receiver = Receiver::new();
    for id in [0xfffc_u16, 4, 900] {
        assert!((0..8).all(|index| receiver.takes(id.wrapping_add(index), id, index)));
    }
    assert_eq!(receiver.passes.get(), 24);
}

#[test]
fn a_change_of_numbering_costs_one_crc_more() {
    let mut receiver = Receiver::new();
    for _ in 0..3 {
        assert!((0..8).all(|index| receiver.takes(77, 77, index)));
    }
    assert_eq!(receiver.passes.take(), 24 + 1);
    assert!((0..8).all(|index| receiver.takes(500 + index, 500, index)));
    assert_eq!(receiver.passes.get(), 8 + 1);
}

#[test]
fn a_constant_id_is_found_without_the_first_packet_of_the_batch() {
    assert!(Receiver::new().takes(77, 77, 5));
}

#[test]
fn a_constant_id_is_found_after_the_stack_has_renumbered_the_packets() {
    let mut receiver = Receiver::new();
    assert!((0..8).all(|piece| receiver.takes(77, 77 + piece, 0)));
}

#[test]
fn any_other_id_is_refused_after_three_crcs_and_changes_nothing() {
    let mut receiver = Receiver::new();
    assert!(receiver.takes(10, 10, 0));
    receiver.passes.take();
    assert!(!receiver.takes(21, 20, 2));
    assert_eq!(receiver.passes.take(), 3);
    assert!(receiver.takes(23, 20, 3));
    assert_eq!(receiver.passes.get(), 1);
}
