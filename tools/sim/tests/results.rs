// SPDX-License-Identifier: GPL-2.0

//! What each end is told of a request that is refused.

use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    fault::{
        Event,
        Status, //
    },
    qp::{
        Attributes,
        Qpn,
        State,
        Transport, //
    },
    time::SECOND,
    wqe::{
        Atomic,
        ImmOrIeth,
        Local,
        Operation, //
    },
};
use sim::{
    LinkModel,
    SimOps,
    World,
    KEY, //
};

const MEMORY: usize = 4096;
const GOOD: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};
const BAD: RemoteAddr = RemoteAddr {
    key: Key(1),
    address: 0,
};
const IMMEDIATE: ImmOrIeth = ImmOrIeth::Immediate([1, 2, 3, 4]);

/// Sends requests of these sizes to a QP with two receives of 100 bytes, and returns both ends.
fn outcome(attributes: Attributes, requests: &[(Operation, usize)]) -> [SimOps; 2] {
    let mut world = World::new(0, LinkModel::default());
    let [near, far] = world.connect(attributes, 0);
    near.ops.allocate(MEMORY);
    far.ops.allocate(MEMORY);
    far.ops.receives.extend([0..100, 100..200]);
    for &(operation, size) in requests {
        near.post(operation, 0..size, false);
    }
    world.run(SECOND);
    world.connections.remove(0).map(|end| end.ops)
}

fn receives(ops: &SimOps) -> Vec<Status> {
    ops.received.iter().map(|(_, got)| got.status).collect()
}

#[test]
fn a_datagram_that_is_too_long_leaves_the_receive_in_its_queue() {
    let attributes = World::attributes(Transport::Ud);
    let datagram = Operation::Datagram {
        imm_or_ieth: ImmOrIeth::None,
        qpn: Qpn::new(16),
        qkey: attributes.qkey,
    };
    let [_, far] = outcome(attributes, &[61, 60, 61].map(|size| (datagram, size)));
    assert_eq!(receives(&far), [Status::Success]);
    assert_eq!(far.received[0].0, 0..100);
    assert_eq!(far.receives.front(), Some(&(100..200)));
    assert_eq!(far.counter(Counter::DropUnreliable), 2);
}

#[test]
fn a_refused_write_with_immediate_data_fails_its_receive() {
    let write = Operation::Write(BAD, IMMEDIATE);
    let [near, far] = outcome(World::attributes(Transport::Rc), &[(write, 8)]);
    assert_eq!(near.sent[0].1, Status::RemoteAccess);
    assert_eq!(receives(&far), [Status::LocalAccess, Status::Flushed]);
    assert_eq!((far.state, &far.events[..]), (State::Error, &[][..]));
    assert_eq!(far.counter(Counter::ResponderAccessError), 1);
}

#[test]
fn a_long_write_is_refused_before_its_immediate_data_is_seen() {
    let write = Operation::Write(BAD, IMMEDIATE);
    let [near, far] = outcome(World::attributes(Transport::Rc), &[(write, 2000)]);
    assert_eq!(near.sent[0].1, Status::RemoteAccess);
    assert_eq!(receives(&far), [Status::Flushed; 2]);
    assert_eq!(far.events, [Event::AccessError]);
}

#[test]
fn uc_keeps_the_receive_of_a_refused_write() {
    let writes = [BAD, GOOD].map(|target| (Operation::Write(target, IMMEDIATE), 8));
    let [_, far] = outcome(World::attributes(Transport::Uc), &writes);
    assert_eq!(receives(&far), [Status::Success]);
    assert_eq!(far.received[0].0, 0..100);
}

#[test]
fn an_operation_that_the_qp_does_not_allow_is_an_invalid_request() {
    let flush = Operation::Flush {
        target: GOOD,
        placement: 1,
        level: 0,
    };
    for (operation, right) in [
        (Operation::Read(GOOD), Access::REMOTE_READ),
        (
            Operation::Write(GOOD, ImmOrIeth::None),
            Access::REMOTE_WRITE,
        ),
        (
            Operation::Atomic(GOOD, Atomic::Write(1)),
            Access::REMOTE_WRITE,
        ),
        (
            Operation::Atomic(GOOD, Atomic::FetchAdd(1)),
            Access::REMOTE_ATOMIC,
        ),
        (flush, Access::FLUSH_GLOBAL),
    ] {
        let attributes = Attributes {
            access: Access(Access::REMOTE.0 & !right.0),
            ..World::attributes(Transport::Rc)
        };
        let [near, far] = outcome(attributes, &[(operation, 8)]);
        assert_eq!(
            near.sent[0].1,
            Status::RemoteInvalidRequest,
            "{operation:?}"
        );
        assert_eq!(far.events, [Event::RequestError]);
    }
}

#[test]
fn an_invalidation_that_fails_is_a_bind_error() {
    let mut world = World::new(0, LinkModel::default());
    let [near, _] = world.connect(World::attributes(Transport::Rc), 0);
    near.post(Operation::Local(Local::Invalidate(BAD.key)), 0..0, false);
    world.run(SECOND);
    assert_eq!(world.connections[0][0].ops.sent[0].1, Status::MwBind);
}

#[test]
fn a_send_that_cannot_invalidate_its_key_is_an_access_error() {
    let send = Operation::Send(ImmOrIeth::Invalidate(KEY));
    let [near, far] = outcome(World::attributes(Transport::Rc), &[(send, 8)]);
    assert_eq!(near.sent[0].1, Status::RemoteAccess);
    assert_eq!(receives(&far), [Status::Flushed; 2]);
    assert_eq!(far.events, [Event::AccessError]);
}
