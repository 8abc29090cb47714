// SPDX-License-Identifier: GPL-2.0

//! READs and atomics with other implementations.

use roce::{
    access::RemoteAddr,
    counter::Counter,
    fault::Status,
    qp::{
        Attributes,
        Transport, //
    },
    time::{
        MICROSECOND,
        SECOND, //
    },
    wqe::{
        Atomic,
        Operation, //
    },
};
use sim::{
    foreign::{
        Model,
        Peer, //
    },
    LinkModel,
    World,
    KEY, //
};

use crate::script::*;

const START: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};

/// Has a NIC post `count` times `operation` of `size` bytes, and loses the response `lost`.
fn serve(
    attributes: Attributes,
    operation: Operation,
    (count, size): (usize, usize),
    lost: u64,
) -> World {
    let link_model = LinkModel {
        delay: 50 * MICROSECOND,
        ..LinkModel::default()
    };
    let mut world = World::new(0, link_model);
    world.links[0].drop_list.push(lost);
    let [ours, nic] = world.connect(attributes, 0);
    nic.foreign = Some(Peer::new(Model::Nic, attributes, 0, MICROSECOND));
    ours.ops.allocate(size);
    let buffer = nic.ops.allocate(size);
    (0..count).for_each(|_| nic.post(operation, buffer.clone(), false));
    world.run(10 * SECOND);
    let sent = &world.connections[0][1].ops.sent;
    let statuses: Vec<_> = sent.iter().map(|(_, status)| *status).collect();
    assert_eq!(statuses, vec![Status::Success; count]);
    world
}

#[test]
fn a_duplicate_read_does_not_wait_for_stale_responses() {
    let attributes = Attributes {
        static_rate: 100,
        ..World::attributes(Transport::Rc)
    };
    // Either takes longer to send than the NIC's retries last.
    for (count, size) in [(16, 1 << 19), (1, 1 << 23)] {
        let world = serve(attributes, Operation::Read(START), (count, size), 10);
        let [ours, nic] = &world.connections[0];
        assert!(ours.ops.memory == nic.ops.memory);
        assert!(world.links[0].offered < 8192 + 100);
        let dropped = ours.ops.counter(Counter::DropSuperseded);
        assert_eq!(dropped, count as u64 - 1);
    }
}

#[test]
fn a_duplicate_send_or_a_later_read_leaves_the_responses_alone() {
    let mut script = Script::new(false);
    script.arrive(0, SEND_ONLY, 8);
    script.arrive(1, READ, 2 * MTU);
    script.arrive(3, READ, 2 * MTU);
    assert_eq!(script.responses(), [1, 2, 3, 4]);
    // The ops delay the responses to the first of these.
    script.end.ops.again_chance = 0.5;
    script.arrive(1, READ, 2 * MTU);
    script.arrive(0, SEND_ONLY, 8);
    script.arrive(3, READ, 2 * MTU);
    let mut responses = Vec::new();
    for _ in 0..100 {
        script.now = script.now.plus(MICROSECOND);
        responses.extend(script.responses());
    }
    responses.retain(|psn| *psn != 0);
    assert_eq!(responses, [1, 2, 3, 4]);
}

#[test]
fn only_an_intact_duplicate_supersedes_a_read_wherever_it_is_in_its_batch() {
    for (constant_id, damaged, dropped) in [(false, false, 2), (true, false, 2), (false, true, 0)] {
        let mut script = Script::new(false);
        let slow = Attributes {
            static_rate: 10,
            ..World::attributes(Transport::Rc)
        };
        script.end.responder.configure(slow);
        script.end.gro.constant_id = constant_id;
        // One batch. The second READ waits for the responses to the first.
        for psn in [0, 20, 40] {
            script.arrive(psn, READ, 20 * MTU);
        }
        script.damaged = damaged;
        script.arrive(0, READ, 20 * MTU);
        script.responses();
        assert_eq!(script.end.ops.counter(Counter::DropSuperseded), dropped);
    }
}

#[test]
fn atomic_results_are_kept_for_a_depth_that_is_rounded_up() {
    let attributes = Attributes {
        max_rd_atomic: 3,
        ..World::attributes(Transport::Rc)
    };
    let add = Operation::Atomic(START, Atomic::FetchAdd(1));
    let world = serve(attributes, add, (4, 8), 0);
    let ops = &world.connections[0][0].ops;
    assert_eq!(ops.counter(Counter::DuplicateRequest), 4);
}

#[test]
fn the_c_driver_responds_to_a_duplicate_of_an_empty_read() {
    let (mut world, attributes) = (
        World::new(0, LinkModel::default()),
        World::attributes(Transport::Rc),
    );
    world.links[1].drop_list.push(0);
    let [ours, theirs] = world.connect(attributes, 0);
    theirs.foreign = Some(Peer::new(Model::CDriver, attributes, 0, MICROSECOND));
    ours.post(Operation::Read(START), 0..0, false);
    world.run(SECOND);
    let sent = &world.connections[0][0].ops.sent;
    assert!(matches!(sent[..], [(_, Status::Success)]));
}
