// SPDX-License-Identifier: GPL-2.0

//! An injected NAK has the effect of a real one, whichever end injects it.

use roce::{
    access::RemoteAddr,
    fault::{
        Status,
        Syndrome, //
    },
    psn::Psn,
    qp::{
        Attributes,
        Transport, //
    },
    time::{
        rnr_wait,
        MICROSECOND,
        SECOND, //
    },
    wqe::{
        ImmOrIeth,
        Operation, //
    },
};
use sim::{
    LinkModel,
    World,
    KEY, //
};

const SIZE: usize = 64;
const RNR_RETRIES: u8 = 3;
const RNR_TIMER: u8 = 20;
const SEND: Operation = Operation::Send(ImmOrIeth::None);
const START: RemoteAddr = RemoteAddr {
    key: KEY,
    address: 0,
};

struct Outcome {
    statuses: Vec<Status>,
    /// How many requests have placed their data at the responder.
    placed: usize,
    /// The time until the last completion.
    elapsed: u64,
}

/// Posts `operation` three times, and has the end `injector` inject `naks` for the one at `psn`.
fn run(operation: Operation, injector: usize, psn: u32, naks: &[Syndrome]) -> Outcome {
    let link_model = LinkModel {
        delay: 50 * MICROSECOND,
        ..LinkModel::default()
    };
    let attributes = Attributes {
        rnr_retries: RNR_RETRIES,
        rnr_timer: RNR_TIMER,
        ..World::attributes(Transport::Rc)
    };
    let mut world = World::new(0, link_model);
    let ends = world.connect(attributes, 0);
    ends[injector].ops.injected_naks = naks.iter().map(|nak| (Psn::new(psn), *nak)).collect();
    let [requester, responder] = ends;
    for _ in 0..3 {
        let (source, target) = (requester.ops.allocate(SIZE), responder.ops.allocate(SIZE));
        responder.ops.receives.push_back(target);
        requester.post(operation, source, false);
    }
    let start = world.now;
    world.run_until(SECOND, |world| world.connections[0][0].ops.sent.len() == 3);
    let [requester, responder] = &world.connections[0];
    let sent = &requester.ops.sent;
    Outcome {
        statuses: sent.iter().map(|(_, status)| *status).collect(),
        placed: responder.ops.placed / SIZE,
        elapsed: world.now.0 - start.0,
    }
}

#[test]
fn a_fatal_nak_fails_its_request_and_spares_the_one_before() {
    for status in [
        Status::RemoteAccess,
        Status::RemoteInvalidRequest,
        Status::RemoteOperation,
    ] {
        for operation in [SEND, Operation::Write(START, ImmOrIeth::None)] {
            for injector in 0..2 {
                let outcome = run(operation, injector, 1, &[Syndrome::FatalNak(status)]);
                let case = format!("{} at end {injector}", operation.name());
                let expected = [Status::Success, status, Status::Flushed];
                assert_eq!(outcome.statuses, expected, "{case}");
                assert_eq!(outcome.placed, 1, "{case}");
            }
        }
    }
}

#[test]
fn each_rnr_nak_delays_its_request() {
    for injector in 0..2 {
        let naks = [Syndrome::RnrNak(0); RNR_RETRIES as usize];
        let outcome = run(SEND, injector, 0, &naks);
        assert_eq!(outcome.statuses, [Status::Success; 3], "end {injector}");
        assert_eq!(outcome.placed, 3, "end {injector}");
        let waits = outcome.elapsed / rnr_wait(RNR_TIMER);
        assert_eq!(waits, RNR_RETRIES.into(), "end {injector}");
    }
}

#[test]
fn one_rnr_nak_too_many_fails_its_request() {
    for injector in 0..2 {
        // For the first request, since the ACK of an earlier one would renew the retries.
        let naks = [Syndrome::RnrNak(0); RNR_RETRIES as usize + 1];
        let outcome = run(SEND, injector, 0, &naks);
        let expected = [Status::RnrRetryExceeded, Status::Flushed, Status::Flushed];
        assert_eq!(outcome.statuses, expected, "end {injector}");
        assert_eq!(outcome.placed, 0, "end {injector}");
    }
}
