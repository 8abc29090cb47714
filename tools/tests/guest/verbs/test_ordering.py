# SPDX-License-Identifier: GPL-2.0
"""The order of effects and of completions, and which requests get one."""

import pytest

from verbs.support.connection import Path, aim, connect
from verbs.support.constants import RC, UC, UD, Done, Flag, Status
from verbs.support.requests import fetch_add, read, send, write
from verbs.support.wire import Op, ScriptedPeer

FENCED = Flag.FENCE | Flag.SIGNALED


def test_a_fence_waits_for_a_read(a, b):
    near, _ = connect(a, b)
    source, middle, target = b.noise(100_000), a.zeroes(100_000), b.zeroes(1000)
    near.run(read(source, middle), write(target, middle.part(99_000), flags=FENCED))
    assert target.holds(source.part(99_000))


def test_a_fence_waits_for_an_atomic(a, b):
    near, _ = connect(a, b)
    word, result, target = b.noise(8), a.zeroes(8), b.zeroes(8)
    before = word.word()
    near.run(fetch_add(word, result, 1), write(target, result, flags=FENCED))
    assert target.word() == before


def test_a_fenced_write_does_not_overtake_a_read(a, b):
    near, _ = connect(a, b)
    shared, copy, replacement = b.noise(100_000), a.zeroes(100_000), a.noise(100)
    original = shared.load()
    near.run(read(shared, copy), write(shared.part(99_900), replacement, flags=FENCED))
    assert copy.holds(original)
    assert shared.part(99_900).holds(replacement)


def test_an_ack_leaves_before_the_answer_even_if_it_was_not_asked_for(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp())
    peer.qp.receive()
    peer.say(Op.SEND_ONLY, ack_request=False)
    peer.qp.received()
    peer.qp.post(send())
    first, second = peer.hear(), peer.hear()
    assert (first.is_ack, first.psn, second.opcode) == (True, peer.psn, Op.SEND_ONLY)


def test_a_request_completes_before_a_message_that_arrived_after_its_ack(a):
    """A QP that is its own peer gets that ACK and that message while its requester is busy."""
    cq = a.cq()
    qp = a.qp(send_cq=cq, receive_cq=cq)
    aim(qp, qp)
    for id in (1, 2):
        qp.receive(a.zeroes(100), id=id)
    # The fence has the first ask for an ACK, and the longer second cannot join its batch.
    qp.post(send(a.noise(8), id=1), send(a.noise(100), id=2, flags=FENCED))
    order = [(done.opcode, done.id) for done in cq.successes(4)]
    assert order == [(Done.RECV, 1), (Done.SEND, 1), (Done.RECV, 2), (Done.SEND, 2)]


@pytest.mark.parametrize("reads", [1, 3, 128])
def test_more_reads_and_atomics_than_may_be_outstanding(a, b, reads):
    near, _ = connect(a, b, RC, Path(reads=reads), depth=200)
    source, word, target, results = b.noise(150_000), b.zeroes(8), a.zeroes(150_000), a.zeroes(800)
    requests = []
    for there, here, result in zip(
        source.split(1500), target.split(1500), results.split(8), strict=True
    ):
        requests.append(read(there, here, id=len(requests)))
        requests.append(fetch_add(word, result, 1, id=len(requests)))

    near.post(*requests)

    assert [done.id for done in near.send_cq.successes(200)] == list(range(200))
    assert target.holds(source)
    assert [result.word() for result in results.split(8)] == list(range(100))


@pytest.mark.parametrize("transport", [RC, UC, UD])
@pytest.mark.parametrize("signal_all", [False, True], ids=["selective", "all"])
def test_only_signalled_requests_complete(a, b, transport, signal_all):
    near, far = connect(a, b, transport, signal_all=signal_all)
    source, target = a.noise(8), b.zeroes(64)
    for _ in range(6):
        far.receive(target)

    flags = [Flag.NONE, Flag.NONE, Flag.SIGNALED] * 2
    near.post(*(send(source, id=id, flags=flag) for id, flag in enumerate(flags)))

    expected = list(range(6)) if signal_all else [2, 5]
    assert [done.id for done in near.send_cq.successes(len(expected))] == expected
    far.receive_cq.successes(6)
    assert near.send_cq.poll() == []


def test_a_completion_frees_the_slots_of_all_requests_before_it(a, b):
    near, _ = connect(a, b, depth=7)
    source, target = a.noise(8), b.zeroes(8)
    silent = [write(target, source, flags=Flag.NONE)] * (near.granted.max_send_wr - 1)
    for round in range(20):
        near.post(*silent, write(target, source, id=round))
        assert near.send_cq.outcomes(1) == [(round, Status.SUCCESS)]


@pytest.mark.parametrize("before_wrap", [1, 2, 4, 9, 13, 14])
def test_psns_wrap(a, b, before_wrap):
    """The wrap comes in and after the send, in the write, in the read, and around the atomic."""
    psn = (1 << 24) - before_wrap
    near, far = connect(a, b, RC, Path(psn=psn))
    source, back, result = a.noise(4096), a.zeroes(5000), a.noise(8)
    sent, written, word = b.zeroes(4096), b.zeroes(5000), b.zeroes(8)
    far.receive(sent)

    near.run(send(source), write(written, source), read(written, back), fetch_add(word, result, 1))
    near.run(fetch_add(word, result, 1))

    assert sent.holds(source)
    assert back.part(0, 4096).holds(source)
    assert (result.word(), word.word()) == (1, 2)


def test_psns_wrap_on_uc(a, b):
    near, far = connect(a, b, UC, Path(psn=(1 << 24) - 2))
    source, target = a.noise(5000), b.zeroes(5000)
    far.receive(target)
    near.run(send(source))
    assert far.received().size == 5000
    assert target.holds(source)


def test_both_ends_work_at_once(a, b):
    qps = connect(a, b)
    spans = [[end.noise(60_000), end.zeroes(60_000), end.zeroes(60_000)] for end in (a, b)]
    for qp, mine, theirs in zip(qps, spans, spans[::-1], strict=True):
        qp.post(*[write(theirs[1], mine[0]), read(theirs[0], mine[2])] * 3)
    for qp in qps:
        qp.send_cq.successes(6)
    for mine, theirs in zip(spans, spans[::-1], strict=True):
        assert mine[1].holds(theirs[0])
        assert mine[2].holds(theirs[0])
