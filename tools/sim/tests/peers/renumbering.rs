// SPDX-License-Identifier: GPL-2.0

//! A requester that may renumber its requests, as the C driver does.

use roce::{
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
    wqe::{
        ImmOrIeth,
        Operation, //
    },
};
use sim::World;

use crate::script::*;

fn assert_refused(script: &mut Script, delivered: usize) {
    script.responses();
    let ops = &script.end.ops;
    assert_eq!(ops.state, State::Error);
    assert_eq!(ops.events, [Event::RequestError]);
    assert_eq!(ops.counter(Counter::DuplicateMismatch), 1);
    let statuses = ops.received.iter().map(|(_, got)| got.status);
    let successes = statuses.filter(|status| *status == Status::Success);
    assert_eq!(successes.count(), delivered);
}

#[test]
fn only_the_ack_that_ends_several_packets_is_doubled_and_only_without_migreq() {
    for (migreq_clear, acks) in [(true, &[2, 2][..]), (false, &[2])] {
        let mut script = Script::new(migreq_clear);
        for _original_and_duplicate in 0..2 {
            script.send(0, 3);
            assert_eq!(script.responses(), acks);
        }
        script.arrive(3, SEND_ONLY, 8);
        assert_eq!(script.responses(), [3]);
    }
}

#[test]
fn a_renumbered_stream_is_refused_even_if_its_empty_message_is_lost() {
    for lost in [false, true] {
        let mut script = Script::new(true);
        script.send(0, 3);
        script.arrive(3, SEND_FIRST, MTU);
        script.arrive(4, SEND_MIDDLE, MTU);
        if !lost {
            script.arrive(3, SEND_ONLY, 0);
        }
        script.send(4, 3);
        assert_refused(&mut script, 1);
    }
}

#[test]
fn a_duplicate_of_another_size_is_refused_for_256_psns() {
    let mut script = Script::new(true);
    (0..257).for_each(|psn| script.arrive(psn, SEND_ONLY, 8 + psn));
    script.arrive(0, SEND_ONLY, 0);
    script.responses();
    assert_eq!(script.end.ops.state, State::Rts);
    script.arrive(1, SEND_ONLY, 0);
    assert_refused(&mut script, 257);
}

#[test]
fn a_long_read_does_not_hide_what_came_before_it() {
    let mut script = Script::new(true);
    script.arrive(0, SEND_ONLY, 8);
    script.arrive(1, READ, 1000 * MTU);
    script.arrive(0, SEND_ONLY, 0);
    assert_refused(&mut script, 1);
}

#[test]
fn true_duplicates_pass() {
    let mut script = Script::new(true);
    for _original_and_duplicate in 0..2 {
        script.send(0, 300);
        script.arrive(300, READ, 10 * MTU);
        script.arrive(304, READ, 6 * MTU);
        script.send(310, 5);
        script.responses();
    }
    let ops = &script.end.ops;
    assert_eq!(ops.state, State::Rts);
    assert_eq!(ops.counter(Counter::DuplicateRequest), 308);
}

#[test]
fn a_duplicate_before_a_long_read_is_not_acknowledged_without_migreq() {
    for (migreq_clear, size, acks) in [(true, 2, &[][..]), (true, 1, &[0]), (false, 2, &[0])] {
        let mut script = Script::new(migreq_clear);
        script.arrive(0, SEND_ONLY, 8);
        script.arrive(1, READ, size * MTU);
        script.responses();
        script.arrive(0, SEND_ONLY, 8);
        assert_eq!(script.responses(), acks);
    }
}

#[test]
fn packets_with_the_old_numbers_are_not_taken_after_an_empty_write() {
    let mut script = Script::new(true);
    // The first of two messages is lost. Both then come with higher PSNs.
    script.arrive(1, SEND_ONLY, 20);
    script.arrive(0, WRITE_ONLY, 0);
    script.arrive(1, SEND_ONLY, 10);
    script.arrive(2, SEND_ONLY, 20);
    script.responses();
    let received = &script.end.ops.received;
    let lengths: Vec<_> = received.iter().map(|(_, got)| got.length).collect();
    assert_eq!(lengths, [10, 20]);
}

#[test]
fn a_reply_brings_no_ack_among_read_responses_without_migreq() {
    let mut script = Script::new(true);
    let slow = Attributes {
        static_rate: 10,
        ..World::attributes(Transport::Rc)
    };
    script.end.responder.configure(slow);
    script.arrive(0, SEND_ONLY, 8);
    script.arrive(1, SEND_ONLY, 8);
    script.arrive(2, READ, 20 * MTU);
    assert_eq!(script.responses()[..3], [0, 1, 2]);
    script
        .end
        .post(Operation::Send(ImmOrIeth::None), 0..0, false);
    // Only our own request, which has the first PSN too.
    assert_eq!(script.responses(), [0]);
}
