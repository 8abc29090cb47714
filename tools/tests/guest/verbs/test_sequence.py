# SPDX-License-Identifier: GPL-2.0
"""Gaps and repeats in the packet sequence, played to a real QP by hand."""

import pytest

from verbs.support.connection import Path
from verbs.support.constants import MIB, UC, Status
from verbs.support.requests import read, send
from verbs.support.waiting import eventually
from verbs.support.wire import Nak, Op, ScriptedPeer, aeth, atomic_eth, icrc, reth

ACK = 0x1F


@pytest.mark.parametrize("ip", [4, 6])
def test_a_send_is_delivered_and_acknowledged(a, b, tap, ip):
    peer, target = ScriptedPeer(tap, a, b.qp(), Path(ip=ip)), b.zeroes(8)
    peer.qp.receive(target)

    reply = peer.ask(Op.SEND_ONLY_WITH_IMM, b"\1\2\3\4hello")

    assert (reply.is_ack, reply.psn, int.from_bytes(reply.body[1:])) == (True, peer.psn, 1)
    assert reply.raw[-4:] == icrc(reply.raw[:-4])
    got = peer.qp.received()
    assert (got.size, got.value.to_bytes(4, "little")) == (5, b"\1\2\3\4")
    assert target.holds(b"hello\0\0\0")


def test_a_gap_gets_one_nak(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp())
    peer.qp.receive(b.zeroes(8))
    reply = peer.ask(Op.SEND_ONLY, b"late", ahead=1)
    assert (reply.syndrome, reply.psn) == (Nak.SEQUENCE, peer.psn)

    peer.say(Op.SEND_ONLY, b"late", ahead=2)
    peer.qp.receive(b.zeroes(8))
    peer.qp.receive(b.zeroes(8))
    reply = peer.ask(Op.SEND_ONLY, b"on time")

    # The early packets were kept, so the ACK jumps ahead.
    assert (reply.is_ack, reply.psn) == (True, peer.psn + 2)
    assert [got.size for got in peer.qp.receive_cq.successes(3)] == [7, 4, 4]


def test_repeats_are_answered_but_take_no_effect(a, b, tap):
    peer, word = ScriptedPeer(tap, a, b.qp()), b.zeroes(8).store_word(40)
    for _ in range(2):
        peer.qp.receive()
    for _ in range(2):
        assert peer.ask(Op.SEND_ONLY).is_ack
    for _ in range(2):
        reply = peer.ask(Op.FETCH_ADD, atomic_eth(word, 2), ahead=1)
        assert (reply.opcode, int.from_bytes(reply.body[4:])) == (Op.ATOMIC_ACK, 40)
    assert word.word() == 42
    assert len(peer.qp.receive_cq.poll(2)) == 1


def test_a_repeated_read_sees_fresh_memory(a, b, tap):
    peer, source = ScriptedPeer(tap, a, b.qp()), b.zeroes(16)
    for _ in range(2):
        reply = peer.ask(Op.READ, reth(source.scramble()))
        assert (reply.opcode, reply.body[4:]) == (Op.READ_RESPONSE_ONLY, source.load())


def test_atomic_results_are_kept_for_a_depth_that_is_rounded_up(a, b, tap):
    peer, word = ScriptedPeer(tap, a, b.qp(), Path(reads=3)), b.zeroes(8)
    for ahead in (0, 1, 2, 3, 0):
        reply = peer.ask(Op.FETCH_ADD, atomic_eth(word, 1), ahead=ahead)
        assert int.from_bytes(reply.body[4:]) == ahead


@pytest.mark.guest(cpus=2)
def test_a_repeated_read_does_not_wait_for_stale_responses(a, b, tap):
    peer, source = ScriptedPeer(tap, a, b.qp()), b.zeroes(16 * MIB)
    packets, before = source.size // 1024, b.device.counter("drop_superseded")
    requests = [peer.packet(Op.READ, reth(source), ahead=index * packets) for index in range(16)]
    repeat = peer.packet(Op.READ, reth(source.part(0, 8)))
    sent = b.device.counter("sent_pkts")
    for packet in (*requests, repeat):
        tap.inject(packet)

    eventually(lambda: b.device.counter("drop_superseded") > before, "the waiting READs to go")
    assert b.device.counter("sent_pkts") - sent < 8 * packets


def test_a_nak_acknowledges_what_came_before_and_rewinds(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp(), Path(timeout=0))
    for id in range(2):
        peer.qp.post(send(id=id))
        assert peer.hear().psn == peer.psn + id

    assert peer.ask(Op.ACK, aeth(Nak.SEQUENCE, 1), ahead=1).psn == peer.psn + 1
    assert peer.qp.send_cq.outcomes(1) == [(0, Status.SUCCESS)]
    assert peer.qp.send_cq.poll() == []


def test_a_plain_ack_does_not_complete_a_read(a, b, tap):
    peer, target = ScriptedPeer(tap, a, b.qp(), Path(timeout=0)), b.zeroes(4)
    peer.qp.post(read(target, target))
    assert peer.hear().opcode == Op.READ
    peer.say(Op.ACK, aeth(ACK, 1))
    assert peer.qp.send_cq.stays_empty()

    peer.say(Op.READ_RESPONSE_ONLY, aeth(ACK, 1) + b"data")
    assert peer.qp.send_cq.next().status == Status.SUCCESS
    assert target.holds(b"data")


def test_uc_drops_a_message_with_a_gap(a, b, tap):
    peer, target = ScriptedPeer(tap, a, b.qp(UC)), b.zeroes(4096)
    peer.qp.receive(target, id=1)
    peer.say(Op.UC_SEND_FIRST, b"x" * 1024)
    peer.say(Op.UC_SEND_LAST, b"end", ahead=2)
    peer.say(Op.UC_SEND_ONLY, b"whole", ahead=3)
    got = peer.qp.received()
    assert (got.id, got.size) == (1, 5)
    assert target.part(0, 5).holds(b"whole")


def test_a_peer_that_goes_back_is_not_acknowledged_ahead_of_itself(a, b, tap):
    """The C driver would lose its place."""
    peer = ScriptedPeer(tap, a, b.qp())
    peer.qp.receive(b.zeroes(4096))
    assert peer.ask(Op.SEND_LAST, b"end", ahead=1).syndrome == Nak.SEQUENCE

    peer.say(Op.SEND_FIRST, bytes(1024), ack_request=False)
    with pytest.raises(TimeoutError):
        peer.hear(timeout=0.3)

    assert peer.ask(Op.SEND_LAST, b"end", ahead=1).is_ack
    assert peer.qp.received().size == 1027
