# SPDX-License-Identifier: GPL-2.0
"""Shared receive queues."""

import pytest

from verbs.support.connection import Path, join
from verbs.support.constants import GRH, RC, UC, UD, State, Status
from verbs.support.objects import Pd
from verbs.support.requests import send, write
from verbs.support.waiting import eventually


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_qps_take_receives_in_turn(a, b, transport):
    srq, header = b.srq(3, sges=2), transport.header
    links = [join(a.qp(transport), b.qp(transport, srq=srq)) for _ in range(3)]
    source, targets = a.noise(900), b.zeroes(3000).split(1000)
    for round in range(3):
        for id, target in enumerate(targets):
            srq.receive(target.part(0, 99), target.part(99), id=10 * round + id)
        for id, (near, far) in enumerate(links):
            near.run(send(source.scramble()))
            got = far.received()
            assert (got.id, got.qpn, got.size) == (10 * round + id, far.number, header + 900)
            assert targets[id].part(header, 900).holds(source)


def test_simultaneous_messages_get_a_receive_each(a, b):
    srq, cq, size = b.srq(), b.cq(), 100_000
    links = [join(a.qp(), b.qp(srq=srq, receive_cq=cq), Path(mtu=256)) for _ in range(3)]
    sources, targets = {far.number: a.noise(size) for _, far in links}, b.zeroes(3 * size)
    for id, target in enumerate(targets.split(size)):
        srq.receive(target, id=id)
    for near, far in links:
        near.post(send(sources[far.number]))
    received = cq.successes(3)
    assert {got.id for got in received} == {0, 1, 2}
    assert all(targets.part(got.id * size, size).holds(sources[got.qpn]) for got in received)


def test_an_empty_srq_makes_the_sender_wait(a, b):
    srq = b.srq()
    near, far = join(a.qp(), b.qp(srq=srq))
    target = b.zeroes(8)
    before = b.device.counter("send_rnr_err")
    near.post(write(target, a.noise(8), imm=3))
    eventually(lambda: b.device.counter("send_rnr_err") > before, "an RNR NAK")
    srq.receive(id=5)
    assert far.received().id == 5
    assert near.send_cq.next().status == Status.SUCCESS


def test_buffers_belong_to_the_pd_of_the_srq(a, b):
    srq, source, target = b.srq(), a.noise(8), b.zeroes(8)
    near, far = join(a.qp(), b.qp(RC, Pd(b), srq=srq))
    srq.receive(target)
    near.run(send(source))
    assert far.received().size == 8
    assert target.holds(source)


def test_a_failed_qp_leaves_the_receives_to_the_others(a, b):
    srq = b.srq()
    (_, failed), (near, far) = (join(a.qp(), b.qp(srq=srq)) for _ in range(2))
    srq.receive(id=1)
    failed.modify(State.ERR)
    assert failed.receive_cq.stays_empty()
    near.run(send())
    assert far.received().id == 1


def test_a_datagram_that_is_too_long_leaves_the_receive_to_the_others(a, b):
    srq = b.srq()
    (stranger, _), (near, far) = (join(a.qp(UD), b.qp(UD, srq=srq)) for _ in range(2))
    srq.receive(b.zeroes(GRH + 8), id=1)
    srq.arm(1)
    before = b.device.counter("drop_unreliable")
    stranger.run(send(a.noise(9)))
    eventually(lambda: b.device.counter("drop_unreliable") > before, "the drop")
    assert srq.query().srq_limit == 1
    near.run(send(a.noise(8)))
    assert far.received().id == 1
