// SPDX-License-Identifier: GPL-2.0

//! What is retransmitted, and when, for chosen losses.

mod timers;

use roce::{
    access::RemoteAddr,
    counter::Counter,
    fault::{
        Event,
        Status, //
    },
    qp::{
        Attributes,
        State,
        Transport, //
    },
    time::{
        self,
        MICROSECOND,
        MILLISECOND,
        SECOND, //
    },
    wqe::{
        ImmOrIeth,
        Operation, //
    },
};
use sim::{
    LinkModel,
    SimOps,
    World,
    KEY, //
};

const SEND: Operation = Operation::Send(ImmOrIeth::None);
const START: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};
const WRITE: Operation = Operation::Write(START, ImmOrIeth::None);
const DELAY: u64 = 100 * MICROSECOND;

/// A new connection, on links that lose nothing and take `delay` each way.
fn cold(attributes: Attributes, delay: u64) -> World {
    let mut world = World::new(
        0,
        LinkModel {
            delay,
            ..LinkModel::default()
        },
    );
    for end in world.connect(attributes, 0xff_fffa) {
        end.ops.allocate(1 << 20);
    }
    world
}

/// A connection that has measured its round trip, on links whose counts are back at zero.
fn warm(attributes: Attributes) -> World {
    let mut world = cold(attributes, DELAY);
    transfer(&mut world, WRITE, 1);
    world.links.iter_mut().for_each(|link| link.offered = 0);
    world
}

fn rc() -> Attributes {
    World::attributes(Transport::Rc)
}

fn ops(world: &mut World, side: usize) -> &mut SimOps {
    &mut world.connections[0][side].ops
}

/// Returns the status of a request of so many packets, and how long it took.
fn transfer(world: &mut World, operation: Operation, packets: usize) -> (Status, u64) {
    let start = world.now;
    world.connections[0][0].post(operation, 0..packets * 1024, false);
    world.run_until(10 * SECOND, |world| !ops(world, 0).sent.is_empty());
    (
        ops(world, 0).sent.pop().expect("it completes").1,
        world.now.since(start),
    )
}

#[test]
fn a_peer_with_an_out_of_order_queue_gets_only_the_lost_packet_again() {
    let mut world = warm(rc());
    world.links[0].drop_list = vec![3];
    assert_eq!(
        transfer(&mut world, WRITE, 12),
        (Status::Success, 4 * DELAY)
    );
    assert_eq!(world.links[0].offered, 12 + 1);
}

#[test]
fn a_peer_without_an_out_of_order_queue_gets_all_from_the_lost_packet_on() {
    let mut world = warm(rc());
    ops(&mut world, 1).ooo_limit = 0;
    world.links[0].drop_list = vec![3];
    let (status, time) = transfer(&mut world, WRITE, 12);
    assert_eq!((status, world.links[0].offered), (Status::Success, 12 + 9));
    assert!(time < 8 * DELAY);
}

#[test]
fn a_read_is_asked_for_again_from_the_lowest_missing_packet() {
    let mut world = warm(rc());
    world.links[1].drop_list = vec![5];
    assert_eq!(
        transfer(&mut world, Operation::Read(START), 8),
        (Status::Success, 4 * DELAY)
    );
    assert_eq!(world.links.map(|link| link.offered), [2, 8 + 3]);
}

#[test]
fn a_gap_that_shows_as_the_timeout_ends_costs_no_second_resend() {
    let timeout = time::ack_timeout(rc().timeout).expect("it has one");
    let mut world = cold(rc(), timeout / 2);
    world.links[1].drop_list = vec![0];
    // The probes are lost, so that only the timeout's request is answered.
    world.connections[0][0].post(Operation::Read(START), 0..2048, false);
    let start = world.now;
    world.run(MILLISECOND);
    world.links[0].link_model.loss = 1.0;
    world.run(timeout - 2 * MILLISECOND);
    world.links[0].link_model.loss = 0.0;
    world.run_until(SECOND, |world| !ops(world, 0).sent.is_empty());
    assert_eq!(world.now.since(start), 2 * timeout);
    assert_eq!(ops(&mut world, 0).counter(Counter::Retry), 1);
}

#[test]
fn a_probe_recovers_a_lost_tail_without_using_a_retry() {
    for (side, lost) in [(0, 3), (1, 0)] {
        let mut world = warm(Attributes { retries: 0, ..rc() });
        world.links[side].drop_list = vec![lost];
        let (status, time) = transfer(&mut world, WRITE, 4);
        assert_eq!(status, Status::Success);
        assert!(time < 25 * MILLISECOND, "{time}");
        assert_eq!(ops(&mut world, 0).counter(Counter::AckTimeout), 0);
    }
}

#[test]
fn nothing_is_sent_during_an_rnr_wait() {
    let mut world = warm(Attributes {
        rnr_retries: 2,
        rnr_timer: 28,
        ..rc()
    });
    let (status, time) = transfer(&mut world, SEND, 1);
    assert_eq!(
        (status, world.links[0].offered),
        (Status::RnrRetryExceeded, 3)
    );
    assert_eq!(time, 2 * 163_840 * MICROSECOND + 6 * DELAY);
}

#[test]
fn the_rnr_nak_of_a_probe_uses_no_rnr_retry() {
    let mut world = warm(Attributes {
        rnr_retries: 1,
        rnr_timer: 1,
        ..rc()
    });
    // Probes leave before the first NAK is back, and their own NAKs come after the wait.
    world.links[1].link_model.delay = 25 * MILLISECOND;
    world.connections[0][0].post(SEND, 0..8, false);
    world.run(20 * MILLISECOND);
    assert_eq!(ops(&mut world, 1).counter(Counter::SentRnr), 2);
    ops(&mut world, 1).receives.push_back(0..8);
    world.run(SECOND);
    assert_eq!(ops(&mut world, 0).sent[0].1, Status::Success);
}

#[test]
fn reordering_soon_stops_being_taken_for_loss() {
    for (operation, side) in [(WRITE, 0), (Operation::Read(START), 1)] {
        let mut world = warm(rc());
        world.links[side].link_model.reordering = 0.02;
        for _ in 0..20 {
            assert_eq!(transfer(&mut world, operation, 1000).0, Status::Success);
        }
        assert!(ops(&mut world, 1 - side).counter(Counter::OutOfOrderPackets) > 1000);
        let packets = world.links[side].offered;
        assert!(packets < [20_300, 22_000][side], "{operation:?}: {packets}");
    }
}

#[test]
fn an_access_violation_stops_both_ends() {
    let mut world = warm(rc());
    ops(&mut world, 1).receives.push_back(0..8);
    assert_eq!(
        transfer(&mut world, Operation::Read(START.plus(1 << 20)), 1).0,
        Status::RemoteAccess
    );
    let far = ops(&mut world, 1);
    assert_eq!(
        (far.state, &far.events[..]),
        (State::Error, &[Event::AccessError][..])
    );
    assert_eq!(far.received[0].1.status, Status::Flushed);
}

#[test]
fn uc_loses_only_the_message_with_the_gap() {
    let mut world = warm(World::attributes(Transport::Uc));
    world.links[0].drop_list = vec![4];
    for packets in [3, 4, 5] {
        ops(&mut world, 1).receives.push_back(0..8192);
        assert_eq!(transfer(&mut world, SEND, packets).0, Status::Success);
    }
    world.run(SECOND);
    let lengths: Vec<_> = ops(&mut world, 1)
        .received
        .iter()
        .map(|(_, got)| got.length)
        .collect();
    assert_eq!(lengths, [3 * 1024, 5 * 1024]);
}

#[test]
fn a_request_is_acknowledged_although_the_next_one_fails() {
    let mut world = warm(Attributes { timeout: 0, ..rc() });
    world.connections[0][0].post(WRITE, 0..8, false);
    world.connections[0][0].post(WRITE, 1 << 30..(1 << 30) + 8, false);
    world.run(SECOND);
    let statuses: Vec<_> = ops(&mut world, 0)
        .sent
        .iter()
        .map(|(_, status)| *status)
        .collect();
    assert_eq!(statuses, [Status::Success, Status::LocalProtection]);
}
