// SPDX-License-Identifier: GPL-2.0

//! How much of a path the requesters use, and how they share it.

use roce::{
    access::RemoteAddr,
    fault::Status,
    qp::{
        Attributes,
        State,
        Transport, //
    },
    time::{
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
    Bottleneck,
    LinkModel,
    World,
    KEY, //
};

const START: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};
const WRITE: Operation = Operation::Write(START, ImmOrIeth::None);
const READ: Operation = Operation::Read(START);
const MESSAGE: usize = 64 << 10;
/// The share of the bits on the wire that are data.
const EFFICIENCY: f64 = 1024.0 / (1024.0 + 16.0 + 46.0);

fn shaped(delay: u64, rate: u64, drop_after: u64, mark_after: u64) -> LinkModel {
    LinkModel {
        delay,
        bottleneck: Some(Bottleneck {
            rate,
            drop_after,
            mark_after,
        }),
        ..LinkModel::default()
    }
}

/// Keeps `count` connections busy, and returns the Mbit/s of each after a warm-up of `duration`,
/// and the share of packets that were dropped in that time.
fn saturate(
    link_model: LinkModel,
    attributes: Attributes,
    operation: Operation,
    count: usize,
    duration: u64,
) -> (Vec<f64>, f64) {
    let mut world = World::new(1, link_model);
    for _ in 0..count {
        for end in world.connect(attributes, 0) {
            end.ops.allocate(MESSAGE);
        }
    }
    for _ in 0..2 {
        world
            .links
            .iter_mut()
            .for_each(|link| (link.offered, link.dropped) = (0, 0));
        for [near, far] in &mut world.connections {
            (near.ops.sent, far.ops.placed) = (Vec::new(), 0);
        }
        world.run_until(duration, |world| {
            for [near, _] in &mut world.connections {
                assert_eq!(
                    near.ops.state,
                    State::Rts,
                    "{:?}",
                    near.ops
                        .sent
                        .iter()
                        .find(|(_, status)| *status != Status::Success)
                );
                while near.ops.sends.len() < 64 {
                    near.post(operation, 0..MESSAGE, false);
                }
            }
            false
        });
    }
    let rates = world.connections.iter().map(|[near, far]| {
        let bytes = if operation == READ {
            near.ops.sent.len() * MESSAGE
        } else {
            far.ops.placed
        };
        bytes as f64 * 8000.0 / duration as f64 / EFFICIENCY
    });
    let [a, b] = &world.links;
    (
        rates.collect(),
        (a.dropped + b.dropped) as f64 / (a.offered + b.offered) as f64,
    )
}

fn rc() -> Attributes {
    World::attributes(Transport::Rc)
}

fn fairness(rates: &[f64]) -> f64 {
    rates.iter().sum::<f64>().powi(2)
        / rates.iter().map(|rate| rate * rate).sum::<f64>()
        / rates.len() as f64
}

#[test]
fn the_congestion_window_grows_to_a_long_path() {
    for operation in [WRITE, READ] {
        let attributes = Attributes {
            max_rd_atomic: 128,
            ..rc()
        };
        let (rates, drops) = saturate(
            shaped(5 * MILLISECOND, 500, 10 * MILLISECOND, u64::MAX),
            attributes,
            operation,
            1,
            2 * SECOND,
        );
        assert!(
            rates[0] > 425.0 && drops < 0.01,
            "{operation:?}: {rates:?}, {drops}"
        );
    }
}

#[test]
fn eight_connections_share_a_queue_that_drops() {
    let (rates, drops) = saturate(
        shaped(5 * MILLISECOND, 100, 10 * MILLISECOND, u64::MAX),
        rc(),
        WRITE,
        8,
        10 * SECOND,
    );
    assert!(
        rates.iter().sum::<f64>() > 85.0 && fairness(&rates) > 0.9 && drops < 0.03,
        "{rates:?}, {drops}"
    );
}

#[test]
fn eight_connections_share_a_queue_that_marks() {
    for operation in [WRITE, READ] {
        let (rates, drops) = saturate(
            shaped(50 * MICROSECOND, 100, 50 * MILLISECOND, 4 * MILLISECOND),
            rc(),
            operation,
            8,
            4 * SECOND,
        );
        assert!(
            rates.iter().sum::<f64>() > 85.0 && fairness(&rates) > 0.9 && drops < 0.001,
            "{operation:?}: {rates:?}, {drops}"
        );
    }
}

#[test]
fn uc_slows_down_for_marks() {
    let attributes = Attributes {
        static_rate: 400,
        ..World::attributes(Transport::Uc)
    };
    let (rates, drops) = saturate(
        shaped(50 * MICROSECOND, 100, 50 * MILLISECOND, 4 * MILLISECOND),
        attributes,
        WRITE,
        1,
        2 * SECOND,
    );
    assert!(rates[0] > 70.0 && drops < 0.001, "{rates:?}, {drops}");
}

#[test]
fn the_static_rate_is_met() {
    for (transport, operation) in [
        (Transport::Rc, WRITE),
        (Transport::Rc, READ),
        (Transport::Uc, WRITE),
    ] {
        let attributes = Attributes {
            static_rate: 2500,
            ..World::attributes(transport)
        };
        let link_model = LinkModel {
            delay: 10 * MICROSECOND,
            ..LinkModel::default()
        };
        let (rates, _) = saturate(link_model, attributes, operation, 1, 100 * MILLISECOND);
        assert!(
            (2400.0..2600.0).contains(&rates[0]),
            "{transport:?} {operation:?}: {rates:?}"
        );
    }
}

#[test]
fn one_loss_in_a_hundred_leaves_most_of_a_short_path() {
    for (operation, least) in [(WRITE, 900.0), (READ, 800.0)] {
        let link_model = LinkModel {
            loss: 0.01,
            ..shaped(10 * MICROSECOND, 1000, SECOND, u64::MAX)
        };
        let (rates, _) = saturate(link_model, rc(), operation, 1, SECOND / 2);
        assert!(rates[0] > least, "{operation:?}: {rates:?}");
    }
}

/// Has `count` new connections each move eight messages of 16 KiB at once, and returns how many
/// failed, and the share of the bottleneck's rate that was used until the last had finished.
fn incast(
    link_model: LinkModel,
    attributes: Attributes,
    operation: Operation,
    count: usize,
) -> (usize, f64) {
    const LENGTH: usize = 16 << 10;
    let mut world = World::new(count as u64, link_model);
    for _ in 0..count {
        let [near, far] = world.connect(attributes, 0);
        near.ops.allocate(LENGTH);
        far.ops.allocate(LENGTH);
        (0..8).for_each(|_| near.post(operation, 0..LENGTH, false));
    }
    let start = world.now;
    world.run_until(600 * SECOND, |world| {
        let mut ends = world.connections.iter();
        ends.all(|[near, _]| near.ops.sent.len() == 8)
    });
    let ends = world.connections.iter();
    let failed = ends.filter(|[near, _]| near.ops.state != State::Rts);
    let rate = (count * 8 * LENGTH) as f64 * 8000.0 / world.now.since(start) as f64 / EFFICIENCY;
    let hop = link_model.bottleneck.expect("an incast has one");
    (failed.count(), rate / hop.rate as f64)
}

#[test]
fn no_connection_fails_in_an_incast() {
    // In each case the queue holds less than one packet of each connection.
    for (operation, count, retries, rate, queue) in [
        (WRITE, 128, 6, 100, 10 * MILLISECOND),
        (WRITE, 128, 7, 10, 10 * MILLISECOND),
        (WRITE, 128, 7, 2, 100 * MILLISECOND),
        (READ, 64, 7, 100, MILLISECOND),
    ] {
        let link_model = shaped(20 * MICROSECOND, rate, queue, u64::MAX);
        let (failed, used) = incast(link_model, Attributes { retries, ..rc() }, operation, count);
        assert!(
            failed == 0 && used > 0.5,
            "{operation:?}, {count} at {rate} Mbit/s: {failed} failed, {used} used"
        );
    }
}

#[test]
fn random_loss_on_a_long_path_leaves_more_than_it_leaves_tcp() {
    let (loss, round_trip) = (0.01, 50 * MILLISECOND);
    let link_model = LinkModel {
        delay: round_trip / 2,
        loss,
        ..LinkModel::default()
    };
    // Mathis et al., 1997, for segments of 1448 bytes.
    let tcp = 8.0 * 1448.0 * 8000.0 / round_trip as f64 * (1.5 / loss).sqrt();
    for operation in [WRITE, READ] {
        let (rates, _) = saturate(link_model, rc(), operation, 8, 4 * SECOND);
        let total = rates.iter().sum::<f64>() * EFFICIENCY;
        assert!(total > 1.4 * tcp, "{operation:?}: {total} against {tcp}");
    }
}

/// A loss with no measurable queue is taken for a random one. Here that is wrong for every loss.
#[test]
fn a_queue_too_short_to_measure_is_not_overrun() {
    let link_model = shaped(25 * MILLISECOND, 100, 2 * MILLISECOND, u64::MAX);
    let (rates, drops) = saturate(link_model, rc(), WRITE, 8, 6 * SECOND);
    assert!(
        rates.iter().sum::<f64>() > 55.0 && fairness(&rates) > 0.9 && drops < 0.02,
        "{rates:?}, {drops}"
    );
}
