// SPDX-License-Identifier: GPL-2.0

//! How long a requester waits for peers that are late, dead, far away or without receive WQEs.

use std::collections::BTreeSet;

use super::*;

const READ: Operation = Operation::Read(START);

fn set_delay(world: &mut World, delay: u64) {
    for link in &mut world.links {
        link.link_model.delay = delay;
    }
}

fn packets(world: &World) -> u64 {
    world.links.iter().map(|link| link.offered).sum()
}

/// Lets `duration` pass, even if nothing happens in it.
fn pass(world: &mut World, duration: u64) {
    let end = world.now.plus(duration);
    world.run(duration);
    world.now = end;
}

/// Runs until a request completes, and returns its status and how long that took.
fn finish(world: &mut World) -> (Status, u64) {
    let start = world.now;
    world.run_until(u64::MAX / 2, |world| !ops(world, 0).sent.is_empty());
    let (_, status) = ops(world, 0).sent.pop().expect("it completes");
    (status, world.now.since(start))
}

#[test]
fn a_peer_that_is_five_seconds_late_is_waited_for() {
    for timeout in [1, 12, 14, 16, 18, 20] {
        for seed in 0..50 {
            let mut world = World::new(seed, LinkModel::default());
            for end in world.connect(Attributes { timeout, ..rc() }, 0) {
                end.ops.allocate(4096);
            }
            world.links[0].link_model.loss = 1.0;
            world.connections[0][0].post(WRITE, 0..4096, false);
            pass(&mut world, 5 * SECOND);
            world.links[0].link_model.loss = 0.0;
            let (status, time) = finish(&mut world);
            assert_eq!(status, Status::Success, "timeout {timeout}, seed {seed}");
            let bound = 400 * MILLISECOND + time::ack_timeout(timeout).unwrap() / 4;
            assert!(time < bound, "timeout {timeout}, seed {seed}: {time}");
        }
    }
}

#[test]
fn a_dead_peer_is_reported_neither_early_nor_late() {
    for timeout in [1, 12, 14, 17, 20, 26, 31] {
        for retries in 0..=7 {
            let mut world = warm(Attributes {
                timeout,
                retries,
                ..rc()
            });
            world.links[0].link_model.loss = 1.0;
            world.connections[0][0].post(WRITE, 0..4096, false);
            let (status, time) = finish(&mut world);
            let plain = time::ack_timeout(timeout).unwrap() * (u64::from(retries) + 1);
            let added = if retries == 7 { u64::MAX } else { 3 * plain };
            let case = format!("timeout {timeout}, {retries} retries: {time}");
            assert_eq!(status, Status::RetryExceeded, "{case}");
            assert!(
                (plain..=plain + added.min(10 * SECOND)).contains(&time),
                "{case}"
            );
            let near = ops(&mut world, 0);
            assert_eq!(near.state, State::Error);
            assert_eq!(near.counter(Counter::AckTimeout), u64::from(retries) + 1);
            // 64 copies, a third more for the jitter, and those before the wait stops doubling.
            assert!((1..105).contains(&near.counter(Counter::Probe)), "{case}");
        }
    }
}

#[test]
fn a_long_round_trip_does_not_put_off_the_report_of_a_dead_peer() {
    let mut world = cold(rc(), SECOND);
    for _ in 0..8 {
        assert_eq!(transfer(&mut world, WRITE, 1).0, Status::Success);
    }
    assert_eq!(world.connections[0][0].requester.round_trip(), 2 * SECOND);
    world.links[0].link_model.loss = 1.0;
    world.connections[0][0].post(WRITE, 0..8, false);
    let limit = 8 * time::ack_timeout(14).unwrap() + 10 * SECOND;
    assert_eq!(finish(&mut world), (Status::RetryExceeded, limit));
}

#[test]
fn connections_that_lose_packets_together_resend_apart() {
    let lost = LinkModel {
        loss: 1.0,
        ..LinkModel::default()
    };
    let mut world = World::new(0, lost);
    for _ in 0..32 {
        let [near, _] = world.connect(rc(), 0);
        near.ops.allocate(8);
        near.post(WRITE, 0..8, false);
    }
    world.run(SECOND);
    let next = world.connections.iter().map(|[near, _]| near.deadline());
    assert!(next.collect::<BTreeSet<_>>().len() >= 30);
}

#[test]
fn a_requester_whose_timer_is_served_late_has_all_its_retries_left() {
    let mut world = warm(rc());
    world.links[0].drop_list = vec![0, 1, 2, 3];
    world.connections[0][0].post(WRITE, 0..8, false);
    world.run(MILLISECOND);
    world.now = world.now.plus(60 * SECOND);
    assert_eq!(finish(&mut world).0, Status::Success);
}

#[test]
fn a_new_connection_probes() {
    for (timeout, wait) in [(14, 10 * MILLISECOND), (20, (4096 << 20) / 64)] {
        let mut world = cold(Attributes { timeout, ..rc() }, DELAY);
        world.links[0].drop_list = vec![0];
        assert_eq!(
            transfer(&mut world, WRITE, 1),
            (Status::Success, wait + 2 * DELAY)
        );
    }
}

#[test]
fn no_timer_goes_off_before_a_round_trip_that_is_longer_than_the_timeout() {
    for operation in [WRITE, READ] {
        let mut world = cold(rc(), 50 * MILLISECOND);
        for _ in 0..2 {
            assert_eq!(transfer(&mut world, operation, 8).0, Status::Success);
        }
        let expiries = |world: &mut World| {
            [Counter::AckTimeout, Counter::Probe].map(|counter| ops(world, 0).counter(counter))
        };
        let before = expiries(&mut world);
        let (status, time) = transfer(&mut world, operation, 1000);
        assert_eq!((status, expiries(&mut world)), (Status::Success, before));
        // Slow start: a window that stayed small would take ten times as long.
        assert!(time < 1500 * MILLISECOND, "{operation:?}: {time}");
    }
}

#[test]
fn a_round_trip_that_grows_is_learned() {
    let cost = |operation, length, before, after| {
        let mut world = cold(rc(), before);
        for _ in 0..20 {
            transfer(&mut world, operation, length);
        }
        pass(&mut world, 10 * SECOND);
        set_delay(&mut world, after);
        let costs = [(); 2].map(|()| {
            let start = packets(&world);
            for _ in 0..50 {
                assert_eq!(transfer(&mut world, operation, length).0, Status::Success);
            }
            packets(&world) - start
        });
        let measured = world.connections[0][0].requester.round_trip();
        assert!(measured > after * 3 / 2, "{before} to {after}: {measured}");
        costs
    };
    for (operation, length) in [(WRITE, 1), (WRITE, 64), (READ, 64)] {
        for before in [DELAY, 5 * MILLISECOND] {
            for after in [11, 15, 25, 35, 200].map(|ms| ms * MILLISECOND) {
                let old = cost(operation, length, before, after);
                let settled = cost(operation, length, after, after);
                let case = format!("{operation:?} of {length}, {before} to {after}: {old:?}");
                // Learning costs a few packets, once.
                assert!(old[0] <= settled[0] + 40 * length as u64, "{case}");
                assert!(old[1] <= settled[1], "{case}");
            }
        }
    }
}

#[test]
fn a_timeout_that_proves_spurious_is_undone() {
    for (operation, max_rd_atomic) in [(WRITE, 16), (READ, 16), (READ, 1)] {
        let mut world = warm(Attributes {
            max_rd_atomic,
            ..rc()
        });
        transfer(&mut world, operation, 1000);
        let window = |world: &World| world.connections[0][0].requester.congestion_window();
        let before = window(&world);
        assert!(before > 100);

        // The peer pauses for longer than the ACK timeout, and loses nothing.
        world.connections[0][0].post(operation, 0..100 << 10, false);
        world.links[1].link_model.delay = 100 * MILLISECOND;
        pass(&mut world, 90 * MILLISECOND);
        assert_eq!(ops(&mut world, 0).counter(Counter::AckTimeout), 1);
        assert_eq!(window(&world), 1);
        world.run(SECOND);
        assert_eq!(finish(&mut world).0, Status::Success);
        assert!(window(&world) >= before, "{operation:?}, {max_rd_atomic}");
    }
}

#[test]
fn a_timeout_that_was_right_is_not_undone() {
    let mut world = warm(rc());
    transfer(&mut world, WRITE, 1000);
    let before = world.connections[0][0].requester.congestion_window();
    world.links[0].link_model.loss = 1.0;
    world.connections[0][0].post(WRITE, 0..before as usize * 1024, false);
    pass(&mut world, 90 * MILLISECOND);
    world.links[0].link_model.loss = 0.0;
    assert_eq!(finish(&mut world).0, Status::Success);
    assert!(world.connections[0][0].requester.congestion_window() < before);
}

#[test]
fn rnr_retries_are_single_packets_that_back_off() {
    for (late, most) in [(10 * MILLISECOND, 15), (SECOND, 100), (60 * SECOND, 800)] {
        let mut world = warm(Attributes {
            rnr_timer: 1,
            ..rc()
        });
        world.connections[0][0].post(SEND, 0..8192, false);
        pass(&mut world, late);
        let retries = ops(&mut world, 0).counter(Counter::ReceivedRnr);
        assert!(retries <= most, "{late}: {retries}");
        assert!(world.links[0].offered <= 8 + retries);

        ops(&mut world, 1).receives.push_back(0..8192);
        let (status, time) = finish(&mut world);
        let wait = (late / 16).clamp(2 * MILLISECOND, 100 * MILLISECOND);
        assert_eq!(status, Status::Success);
        assert!(time <= wait + 5 * DELAY, "{late}: {time}");
    }
}

#[test]
fn the_rnr_retry_count_is_kept_to() {
    for rnr_retries in 0..7 {
        let mut world = warm(Attributes {
            rnr_retries,
            rnr_timer: 1,
            ..rc()
        });
        assert_eq!(transfer(&mut world, SEND, 1).0, Status::RnrRetryExceeded);
        assert_eq!(world.links[0].offered, u64::from(rnr_retries) + 1);
    }
}

#[test]
fn a_few_small_messages_on_a_long_path_are_not_paced() {
    let mut world = cold(rc(), 150 * MILLISECOND);
    for _ in 0..3 {
        transfer(&mut world, WRITE, 1);
    }
    assert_eq!(
        transfer(&mut world, WRITE, 16),
        (Status::Success, 300 * MILLISECOND)
    );
}

#[test]
fn a_lost_window_is_not_resent_one_packet_a_timeout() {
    // After the first probe, the probe timer has backed off beyond this ACK timeout.
    let mut world = cold(
        Attributes {
            timeout: 12,
            ..rc()
        },
        DELAY,
    );
    world.links[0].drop_list = (0..16).collect();
    let (status, time) = transfer(&mut world, WRITE, 16);
    assert_eq!(status, Status::Success);
    assert!(time < 30 * MILLISECOND, "{time}");
}
