# SPDX-License-Identifier: GPL-2.0
"""A request that the responder cannot allow gets its NAK, and stops that QP alone."""

import pytest

from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import PAGE, RC, UC, Access, Event, State, Status
from verbs.support.objects import Pd
from verbs.support.requests import fetch_add, read, send, write
from verbs.support.wire import Nak, Op, ScriptedPeer, atomic_eth, reth

pytestmark = pytest.mark.usefixtures("quiet_kernel")

OPERATIONS = {
    Access.REMOTE_WRITE: write,
    Access.REMOTE_READ: read,
    Access.REMOTE_ATOMIC: lambda remote, local: fetch_add(remote, local.part(0, 8), 1),
}


def spoil(fault, b, memory, right):
    """A remote buffer in the middle page of `memory`, on which `right` cannot be used."""
    access = Access.FULL & ~right if fault == "no right" else Access.FULL
    span = b.register(memory.part(PAGE, PAGE), access, Pd(b) if fault == "other PD" else None)
    if fault == "deregistered":
        span.mr.destroy()
    return {
        "no such key": span.but(rkey=0xFFFFFF00),
        "wrong key byte": span.but(rkey=span.rkey ^ 1),
        "starts early": span.part(-8),
        "ends late": span.part(PAGE if right == Access.REMOTE_ATOMIC else PAGE - 2999),
        "wraps around": span.but(shift=2**64 - 8 - span.address),
    }.get(fault, span)


@pytest.mark.parametrize(
    "fault",
    [
        *("no such key", "wrong key byte", "deregistered", "other PD", "no right"),
        *("starts early", "ends late", "wraps around"),
    ],
)
def test_an_access_violation(a, b, fault):
    neighbours = connect(a, b)
    local, memory = a.noise(3000), b.memory(3 * PAGE)
    for right, operation in OPERATIONS.items():
        near, far = connect(a, b)
        far.receive(id=1)
        request = operation(spoil(fault, b, memory, right), local)
        assert near.attempt(request) == Status.REM_ACCESS_ERR, right
        assert near.reaches(State.ERR)
        assert far.reaches(State.ERR)
        assert far.receive_cq.outcomes(1) == [(1, Status.WR_FLUSH_ERR)]
    assert memory.is_zero()
    assert carries_data(*neighbours)


@pytest.mark.parametrize("right", OPERATIONS)
def test_an_access_violation_raises_an_event(a, b, right):
    near, far = connect(a, b)
    near.post(OPERATIONS[right](b.zeroes(8).but(rkey=0xFFFFFF00), a.zeroes(8)))
    assert b.reports(Event.QP_ACCESS_ERR, far)


def test_a_refused_write_with_immediate_data_fails_its_receive(a, b):
    near, far = connect(a, b)
    far.receive(id=1)
    far.receive(id=2)
    request = write(b.zeroes(8).but(rkey=0xFFFFFF00), a.noise(8), imm=1)
    assert near.attempt(request) == Status.REM_ACCESS_ERR
    assert far.receive_cq.outcomes(2) == [(1, Status.LOC_ACCESS_ERR), (2, Status.WR_FLUSH_ERR)]
    assert far.shown()["error"] == "peer_access_error"


@pytest.mark.parametrize("right", OPERATIONS)
def test_an_operation_that_the_qp_does_not_allow(a, b, right):
    near, far = connect(a, b, RC, Path(access=Access.REMOTE & ~right))
    remote = b.zeroes(8)
    assert near.attempt(OPERATIONS[right](remote, a.noise(8))) == Status.REM_INV_REQ_ERR
    assert b.reports(Event.QP_REQ_ERR, far)
    assert far.reaches(State.ERR)
    assert remote.is_zero()


@pytest.mark.parametrize("size", [1, 100, 3000])
def test_a_receive_that_is_too_short(a, b, size):
    near, far = connect(a, b)
    memory = b.zeroes(PAGE)
    far.receive(memory.part(0, size - 1), id=1)
    assert near.attempt(send(a.noise(size))) == Status.REM_INV_REQ_ERR
    assert far.receive_cq.outcomes(1) == [(1, Status.LOC_LEN_ERR)]
    assert far.reaches(State.ERR)
    assert memory.part(size - 1).is_zero()


def test_uc_drops_a_forbidden_write_and_goes_on(a, b):
    near, far = connect(a, b, UC)
    target = b.zeroes(3000, Access.LOCAL_WRITE)
    near.run(write(target, a.noise(3000)))
    assert carries_data(near, far)
    assert target.is_zero()


INVALID = {
    "misaligned atomic": lambda span: [(Op.FETCH_ADD, atomic_eth(span.part(4), 1))],
    "middle without first": lambda _: [(Op.SEND_MIDDLE, bytes(1024))],
    "first after first": lambda _: [(Op.SEND_FIRST, bytes(1024))] * 2,
    "write ends a send": lambda _: [(Op.SEND_FIRST, bytes(1024)), (Op.WRITE_LAST, b"data")],
    "short first packet": lambda _: [(Op.SEND_FIRST, bytes(512))],
    "longer than the MTU": lambda _: [(Op.SEND_ONLY, b"x" * 1028)],
    "longer than announced": lambda span: [(Op.WRITE_ONLY, reth(span.part(0, 4)) + b"x" * 8)],
    "shorter than announced": lambda span: [(Op.WRITE_ONLY, reth(span.part(0, 8)) + bytes(4))],
}


@pytest.mark.parametrize("fault", INVALID)
def test_an_invalid_request(a, b, tap, fault):
    peer, memory = ScriptedPeer(tap, a, b.qp()), b.zeroes(PAGE)
    peer.qp.receive(b.zeroes(PAGE))
    *good, last = INVALID[fault](memory)
    for index, packet in enumerate(good):
        assert peer.ask(*packet, ahead=index).is_ack

    reply = peer.ask(*last, ahead=len(good))

    assert (reply.opcode, reply.syndrome) == (Op.ACK, Nak.INVALID_REQUEST)
    assert reply.psn == peer.psn + len(good)
    assert peer.qp.reaches(State.ERR)
    assert memory.part(4).is_zero()
