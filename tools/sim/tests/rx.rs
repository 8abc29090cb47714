// SPDX-License-Identifier: GPL-2.0

//! The receive path: batches, packets in pieces, and where the fast path must stop.

use roce::{
    access::RemoteAddr,
    counter::Counter,
    fault::Status,
    qp::Transport,
    time::SECOND,
    wqe::{
        ImmOrIeth,
        Operation, //
    },
};
use sim::{
    Frame,
    Gro,
    LinkModel,
    SimOps,
    World,
    KEY, //
};

const START: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};
const OPERATIONS: [Operation; 3] = [
    Operation::Send(ImmOrIeth::None),
    Operation::Write(START, ImmOrIeth::None),
    Operation::Read(START),
];
/// A message has a FIRST, six MIDDLE and a LAST packet, and only the LAST has AckReq set.
const SIZE: usize = 8 * 1024;

/// Moves one message, whose packets `change` sees on their first way, and returns the ops of the
/// end that receives the data.
fn transfer(operation: Operation, gro: Gro, change: impl Fn(&mut [Frame])) -> SimOps {
    let mut world = World::new(0, LinkModel::default());
    let (now, to) = (
        world.now,
        usize::from(!matches!(operation, Operation::Read(_))),
    );
    let ends = world.connect(World::attributes(Transport::Rc), 0);
    for end in &mut *ends {
        let buffer = end.ops.allocate(SIZE);
        end.ops.receives.push_back(buffer);
        end.gro = gro;
    }
    ends[0].post(operation, 0..SIZE, false);
    for from in 0..=1 - to {
        ends[from].run(now);
        let mut frames: Vec<_> = ends[from].ops.tx_queue.drain(..).map(Frame::new).collect();
        if from != to {
            change(&mut frames);
        }
        frames
            .into_iter()
            .for_each(|frame| ends[1 - from].receive(frame));
    }
    world.run(SECOND);
    let [near, far] = world.connections.remove(0).map(|end| end.ops);
    assert!(matches!(near.sent[..], [(_, Status::Success)]));
    assert!(near.memory == far.memory);
    if to == 0 {
        near
    } else {
        far
    }
}

#[test]
fn middle_packets_take_the_fast_path_however_they_are_batched_numbered_and_cut() {
    for operation in OPERATIONS {
        for max_packets in [1, 2, 64] {
            for (constant_id, cut_every) in [(false, 0), (true, 0), (false, 1), (true, 3)] {
                let gro = Gro {
                    max_packets,
                    constant_id,
                    cut_every,
                };
                let ops = transfer(operation, gro, |_| {});
                assert_eq!(
                    (ops.fast_path_packets, ops.counter(Counter::DropIcrc)),
                    (6, 0),
                    "{operation:?}, {gro:?}"
                );
            }
        }
    }
}

#[test]
fn a_damaged_packet_in_a_batch_is_dropped_and_those_after_it_are_out_of_order() {
    for operation in OPERATIONS {
        for cut_every in [0, 1] {
            let gro = Gro {
                cut_every,
                ..Gro::default()
            };
            let ops = transfer(operation, gro, |frames| frames[3].damaged = true);
            assert_eq!(
                [Counter::DropIcrc, Counter::OutOfOrderPackets].map(|counter| ops.counter(counter)),
                [1, 4]
            );
        }
    }
}

#[test]
fn a_malformed_packet_is_counted_as_such_only_if_its_icrc_is_right() {
    for (damaged, counts) in [(false, [1, 0]), (true, [0, 1])] {
        let ops = transfer(OPERATIONS[0], Gro::default(), |frames| {
            frames[3].bytes[1] |= 1;
            frames[3].damaged = damaged;
        });
        assert_eq!(
            [Counter::DropVersion, Counter::DropIcrc].map(|counter| ops.counter(counter)),
            counts
        );
    }
}

#[test]
fn packets_with_an_ecn_mark_take_the_slow_path() {
    for operation in OPERATIONS {
        let ops = transfer(operation, Gro::default(), |frames| {
            frames[2..4]
                .iter_mut()
                .for_each(|frame| frame.marked = true)
        });
        assert_eq!(
            (ops.fast_path_packets, ops.counter(Counter::EcnMarked)),
            (4, 2)
        );
    }
}

/// The simulator fails if a half names a deadline that has passed.
#[test]
fn a_responder_that_cannot_yet_take_the_missing_packet_sets_no_timer_for_it() {
    for seed in 0..32 {
        let mut world = World::new(seed, LinkModel::default());
        let now = world.now;
        let [near, far] = world.connect(World::attributes(Transport::Rc), 0);
        near.ops.allocate(64);
        far.ops.allocate(64);
        // Sent one by one, each has AckReq set, so the responder keeps what is out of order.
        for _ in 0..4 {
            near.post(OPERATIONS[1], 0..64, false);
            near.run(now);
        }
        let frames: Vec<_> = near.ops.tx_queue.drain(..).map(Frame::new).collect();
        // In the last batch, 1 closes the gap before 2, which is queued, and 3 opens it again.
        for (batch, again_chance) in [(&[0][..], 0.0), (&[2], 0.0), (&[1, 3, 2], 0.5)] {
            far.ops.again_chance = again_chance;
            for index in batch {
                far.receive(frames[*index].clone());
            }
            far.run(now);
        }
        far.ops.again_chance = 0.0;
        world.run(SECOND);
        let [near, far] = world.connections.remove(0).map(|end| end.ops);
        let statuses: Vec<_> = near.sent.iter().map(|(_, status)| *status).collect();
        assert_eq!(statuses, [Status::Success; 4]);
        assert!(near.memory == far.memory);
    }
}
