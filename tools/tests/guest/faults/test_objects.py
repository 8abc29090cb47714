# SPDX-License-Identifier: GPL-2.0
"""QPs, CQs, ports and devices that fail, and objects that cannot be made."""

import errno
import time

import pytest
from flows import assert_cm_connects
from verbs.support import librxedv as dv
from verbs.support.connection import Path, carries_data, connect, join
from verbs.support.constants import PAGE, PORT_ACTIVE, PORT_DOWN, UD, Event, State, Status
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.objects import Pd
from verbs.support.requests import send, write
from verbs.support.waiting import eventually, never

from faults.support import IMPATIENT, Bystanders, as_user

pytestmark = pytest.mark.usefixtures("tidy")

CREATIONS = {
    "pd": Pd,
    "ah": lambda end: end.ah(end.node.ipv4),
    "cq": Endpoint.cq,
    "srq": Endpoint.srq,
    "qp": lambda end: end.qp(send_cq=end.spare, receive_cq=end.spare),
    "mr": lambda end: end.zeroes(PAGE),
    "mw": lambda end: end.window(2),
}


def test_a_qp_fails_at_once(a, peer, inject, why):
    near, _ = connect(a, peer)
    near.receive(id=1)
    near.post(send(id=2))

    inject(near, "qp-fatal")

    assert a.reports(Event.QP_FATAL, near)
    assert near.state() == State.ERR
    assert near.receive_cq.outcomes(1) == [(1, Status.WR_FLUSH_ERR)]
    assert near.send_cq.outcomes(1) == [(2, Status.WR_FLUSH_ERR)]
    assert "injected" in near.shown().values()
    why.says("injected", "the QP has failed", qp=near)


def test_a_qp_fails_after_its_nth_completion_and_works_after_a_reset(a, peer, inject):
    near, far = connect(a, peer)
    request = write(peer.zeroes(8), a.noise(8))
    inject(near, "qp-fatal=3rd")

    statuses = [near.attempt(request) for _ in range(4)]

    assert statuses == [Status.SUCCESS] * 3 + [Status.WR_FLUSH_ERR]
    assert a.reports(Event.QP_FATAL, near)
    for qp in near, far:
        qp.modify(State.RESET)
    assert carries_data(*join(near, far))


def test_a_failed_qp_of_an_srq_reports_its_last_wqe(a, peer, inject):
    near, _ = join(a.qp(srq=a.srq()), peer.qp())
    inject(near, "qp-fatal")
    assert a.reports(Event.LAST_WQE_REACHED, near)


def test_a_cq_overrun_looks_like_the_real_one(a, peer, inject):
    request = write(peer.zeroes(8), a.noise(8))

    def effects(size, faults):
        near, _ = join(a.qp(send_cq=a.cq(size)), peer.qp())
        if faults:
            inject(near, faults)
        for _ in range(2):
            near.post(request)
        near.reaches(State.ERR)
        assert a.reports(Event.CQ_ERR, near.send_cq)
        events = sorted(event for event, it in a.events() if it in (near, near.send_cq))
        return events, [done.status for done in near.send_cq.poll(8)]

    assert effects(100, "cq-overrun=2nd") == effects(1, None)


def test_the_port_goes_down_and_comes_back(a, b):
    near, far = connect(a, b, path=Path(timeout=17))
    bystanders = Bystanders(b, b)
    downed = a.device.counter("link_downed")
    far.receive()
    start = time.monotonic()

    dv.inject(a, "port-down=1500ms")

    assert eventually(a.device_events, "the event") == [Event.PORT_ERR]
    assert a.port().state == PORT_DOWN
    near.run(send())
    assert time.monotonic() - start > 1.5
    assert eventually(lambda: a.device_events() == [Event.PORT_ERR, Event.PORT_ACTIVE], "the port")
    assert a.port().state == PORT_ACTIVE
    assert a.device.counter("link_downed") == downed + 1
    assert b.device_events() == []
    bystanders.check()
    assert_cm_connects(a.node, b.node)


def test_a_port_that_stays_down_breaks_connections_in_both_directions(a, b):
    pairs = connect(a, b, path=IMPATIENT), connect(b, a, path=IMPATIENT)
    dv.inject(a, "port-down")
    for near, far in pairs:
        far.receive()
        assert near.attempt(send()) == Status.RETRY_EXC_ERR
    assert a.node.state() == "DOWN"

    dv.clear(a)

    a.node.wait_until_usable()
    assert carries_data(*connect(a, b))


def test_the_port_goes_down_at_the_nth_completion(a, b):
    near, _ = connect(a, b)
    request = write(b.zeroes(8), a.noise(8))
    dv.inject(a, "port-down=3rd")
    near.run(request, request)
    assert never(a.device_events)
    near.run(request)
    assert eventually(a.device_events, "the event") == [Event.PORT_ERR]
    dv.clear(a)
    a.node.wait_until_usable()


def test_the_shortest_outage_of_the_port_has_both_its_events(a):
    dv.inject(a, "port-down=1us")

    eventually(lambda: len(a.device_events()) == 2, "the events")
    assert set(a.device_events()) == {Event.PORT_ERR, Event.PORT_ACTIVE}
    assert a.port().state == PORT_ACTIVE


def test_the_shortest_failure_of_the_device_fails_its_qps(a, b):
    near, _ = connect(a, b)

    dv.inject(a, "device-fatal=1us")

    assert eventually(a.device_events, "the event") == [Event.DEVICE_FATAL]
    assert eventually(lambda: near.state() == State.ERR, "the QP to fail")


def test_the_device_fails_until_it_is_cleared(a, b, why):
    qps = connect(a, b)[0], connect(a, b, UD)[0]
    bystanders = Bystanders(b, b)
    for qp in qps:
        qp.receive(id=1)

    dv.inject(a, "device-fatal")

    assert eventually(a.device_events, "the event") == [Event.DEVICE_FATAL]
    for qp in qps:
        assert qp.receive_cq.outcomes(1) == [(1, Status.WR_FLUSH_ERR)]
    with refused(errno.EIO):
        a.cq()
    why.says("injected", "until its rule is cleared")
    qps[0].destroy()
    assert b.device_events() == []
    bystanders.check()

    dv.clear(a)

    assert carries_data(*connect(a, b))
    assert_cm_connects(a.node, b.node)


@pytest.mark.parametrize("kind", CREATIONS)
def test_the_nth_object_of_a_kind_cannot_be_made(a, why, kind):
    a.spare = a.cq()
    dv.inject(a, f"enomem=2nd,{kind}", dv.Target.PROCESS)

    def another_process():
        with Endpoint(a.device) as other:
            other.spare = other.cq()
            for _ in range(3):
                CREATIONS[kind](other)

    as_user(another_process, 0)
    for create in CREATIONS.values():
        create(a)
    with refused(errno.ENOMEM):
        CREATIONS[kind](a)
    CREATIONS[kind](a)
    assert why.says("injected", kind).errno == errno.ENOMEM
