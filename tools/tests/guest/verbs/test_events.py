# SPDX-License-Identifier: GPL-2.0
"""Asynchronous events, and the states that go with them."""

import errno
import time

import pytest

from verbs.support.connection import aim, carries_data, connect, join
from verbs.support.constants import RC, UC, Event, State, Status
from verbs.support.cq import ExtendedCq
from verbs.support.libibverbs import refused
from verbs.support.requests import NOWHERE, send, write
from verbs.support.waiting import eventually
from verbs.support.wire import Op, ScriptedPeer


@pytest.mark.parametrize("transport", [RC, UC])
def test_the_first_packet_before_rts_establishes_the_connection(a, b, transport):
    near, far = a.qp(transport), b.qp(transport)
    aim(near, far)
    aim(far, near, until=State.RTR)
    for _ in range(2):
        assert carries_data(near, far)
    assert (a.events(), b.events()) == ([], [(Event.COMM_EST, far)])


def test_an_invalid_request(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp())
    peer.ask(Op.SEND_MIDDLE, bytes(1024))
    assert b.reports(Event.QP_REQ_ERR, peer.qp)


def test_a_lost_completion_stops_its_qp(a, b):
    near, _ = join(a.qp(send_cq=a.cq(3)), b.qp())
    near.post(*[write(NOWHERE)] * 4)
    assert a.reports(Event.QP_FATAL, near)
    assert near.state() == State.ERR


def test_a_cq_that_ignores_overruns(a, b):
    cq = ExtendedCq(a, 3, ignore_overrun=True)
    near, far = join(a.qp(send_cq=cq), b.qp())
    far.receive()
    near.post(*[write(NOWHERE)] * 8, send(flags=0))
    far.received()
    cq.successes(3)
    assert near.run(write(NOWHERE, id=7)).id == 7
    assert a.events() == []


def test_the_limit_of_an_srq_is_reported_once(a, b):
    srq = b.srq()
    near, _ = join(a.qp(), b.qp(srq=srq))
    for _ in range(5):
        srq.receive()
    srq.arm(3)
    near.run(send(), send())
    assert (b.events(), srq.query().srq_limit) == ([], 3)
    near.run(send(), send())
    assert (b.events(), srq.query().srq_limit) == ([(Event.SRQ_LIMIT_REACHED, srq)], 0)


def test_a_stopped_qp_leaves_its_srq(a, b):
    _, far = join(a.qp(), b.qp(srq=b.srq()))
    far.modify(State.ERR)
    assert b.reports(Event.LAST_WQE_REACHED, far)


def test_draining_finishes_what_has_begun_and_holds_the_rest(a, b):
    near, far = connect(a, b)
    before = a.device.counter("rcvd_rnr_err")
    near.post(send(id=1))
    eventually(lambda: a.device.counter("rcvd_rnr_err") > before, "an RNR NAK")
    near.modify(State.SQD, notify_drained=1)
    near.post(write(NOWHERE, id=2))
    assert (near.query().sq_draining, a.events()) == (1, [])
    with refused(errno.EINVAL):
        near.modify(State.SQD, timeout=19)

    far.receive()
    assert a.reports(Event.SQ_DRAINED, near)
    assert near.send_cq.next().id == 1
    assert near.send_cq.stays_empty()
    assert near.query().sq_draining == 0

    near.modify(State.SQD, timeout=19)
    near.modify(State.RTS)
    assert near.send_cq.outcomes(1) == [(2, Status.SUCCESS)]


def test_a_receive_posted_in_the_error_state_is_flushed_unprompted(a, b):
    near, _ = connect(a, b)
    near.modify(State.ERR)
    for id in range(2):
        time.sleep(0.2)
        near.receive(id=id)
        assert near.receive_cq.outcomes(1, timeout=2) == [(id, Status.WR_FLUSH_ERR)]
