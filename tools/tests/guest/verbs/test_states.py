# SPDX-License-Identifier: GPL-2.0
"""The states of a QP: what each allows, and how it is entered and left."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from verbs.support.connection import QKEY, Path, aim, carries_data, connect, join, steps_to
from verbs.support.constants import GRH, RC, UC, UD, Access, Flag, State, Status
from verbs.support.cq import Channel
from verbs.support.libibverbs import refused
from verbs.support.requests import read, send, write
from verbs.support.waiting import QUIET

FLUSHED = Status.WR_FLUSH_ERR
TRANSPORTS = pytest.mark.parametrize("transport", [RC, UC, UD])


@TRANSPORTS
def test_each_state_leads_to_reset_and_to_error(a, b, transport):
    near, far = a.qp(transport), b.qp(transport)
    assert near.state() == State.RESET
    for state in (State.INIT, State.RTR, State.RTS):
        for ending in ([State.RESET], [State.ERR, State.ERR, State.RESET]):
            aim(near, far, until=state)
            assert near.state() == state
            for following in ending:
                near.modify(following)
                assert near.state() == following


@TRANSPORTS
def test_states_cannot_be_skipped_or_gone_back_to(a, b, transport):
    near, far = a.qp(transport), b.qp(transport)
    steps = steps_to(near, far)
    forbidden = {
        State.RESET: (State.RTR, State.RTS, State.SQD, State.SQE),
        State.INIT: (State.RTS, State.SQD, State.SQE),
        State.RTR: (State.INIT, State.SQD, State.SQE),
        State.RTS: (State.INIT, State.RTR, State.SQE),
        State.ERR: (State.INIT, State.RTR, State.RTS),
    }
    for state, targets in forbidden.items():
        near.modify(state, **steps.get(state, {}))
        for target in targets:
            with refused(errno.EINVAL):
                near.modify(target, **steps.get(target, {}))
        assert near.state() == state


def test_attributes_read_back_as_set(a, b):
    path = Path(
        ip=6, mtu=512, psn=0xABCDEF, timeout=17, retries=5, rnr_retries=3, rnr_timer=9, reads=4,
        access=Access.REMOTE_READ, hop_limit=33, traffic_class=0x28, flow_label=0x54321,
    )  # fmt: skip
    near, far = connect(a, b, RC, path)
    found = near.query()
    wanted = {
        name: value for step in steps_to(near, far, path).values() for name, value in step.items()
    }
    route = wanted.pop("address")

    assert {name: getattr(found, name) for name in wanted} == wanted
    assert bytes(found.address.dgid) == bytes(route.dgid)
    # ib_core replaces the hop limit with that of the route.
    for name in ("traffic_class", "flow_label", "sgid_index"):
        assert getattr(found.address, name) == getattr(route, name), name
    assert found.max_send_wr == near.granted.max_send_wr
    assert connect(a, b, UD)[0].query().qkey == QKEY


@TRANSPORTS
def test_receives_work_from_rtr_on(a, b, transport):
    near, far = a.qp(transport), b.qp(transport)
    aim(near, far)
    aim(far, near, until=State.INIT)
    far.receive(b.zeroes(64), id=1)
    far.modify(State.RTR, **steps_to(far, near)[State.RTR])
    near.run(send())
    assert far.received().id == 1


def test_a_qp_in_init_ignores_packets(a, b):
    near, far = a.qp(UD), b.qp(UD)
    aim(near, far)
    aim(far, near, until=State.INIT)
    far.receive(b.zeroes(GRH))
    near.run(send(imm=1))
    assert far.receive_cq.stays_empty()
    far.modify(State.RTR)
    near.run(send(imm=2))
    assert far.received().value == 2


@pytest.mark.parametrize("state", [State.RESET, State.INIT, State.RTR])
def test_sending_before_rts_is_refused(a, b, state):
    near = a.qp()
    aim(near, b.qp(), until=state)
    with refused(errno.EINVAL):
        near.post(send())


def test_the_error_state_flushes_everything_in_order(a, b):
    near, _ = connect(a, b)
    target = a.zeroes(64)
    for id in range(3):
        near.receive(target, id=id)
    # The peer has no receive, so all three stay pending.
    near.post(send(id=0), send(id=1, flags=Flag.NONE), read(b.noise(64), target, id=2))

    near.modify(State.ERR)

    assert (
        near.send_cq.outcomes(3) == near.receive_cq.outcomes(3) == [(i, FLUSHED) for i in range(3)]
    )
    assert target.is_zero()


def test_what_was_answered_before_the_error_state_is_not_flushed(a, b):
    """As when the peer disconnects on receipt, while the posting thread has lost its CPU."""
    channel = Channel(b)
    near, far = join(a.qp(), b.qp(receive_cq=b.cq(channel=channel)))
    source, target = b.noise(64), a.zeroes(64)
    far.receive()
    far.receive_cq.arm()

    def disconnect():
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        assert channel.take()
        near.modify(State.ERR)

    # Both threads share a CPU, so the second takes it from the first within the post.
    with ThreadPoolExecutor(2, initializer=os.sched_setaffinity, initargs=(0, {0})) as threads:
        disconnecting = threads.submit(disconnect)
        time.sleep(QUIET)
        threads.submit(near.post, read(source, target, id=1), send(id=2)).result()
        disconnecting.result()

    assert near.send_cq.outcomes(2) == [(1, Status.SUCCESS), (2, Status.SUCCESS)]
    assert target.holds(source)


@TRANSPORTS
def test_sends_posted_in_the_error_state_are_flushed(a, b, transport):
    near, far = connect(a, b, transport)
    far.receive(b.zeroes(64))
    near.modify(State.ERR)
    near.post(send(id=1, flags=Flag.NONE), send(id=2))
    flushed = [(done.id, done.status, done.qpn) for done in near.send_cq.take(2)]
    assert flushed == [(1, FLUSHED, near.number), (2, FLUSHED, near.number)]
    assert far.receive_cq.poll() == []


def test_a_failed_request_completes_between_the_good_and_the_flushed(a, b):
    near, _ = connect(a, b)
    source, (first, last) = a.noise(3000), b.zeroes(6000).split(3000)
    near.receive(id=9)
    near.post(
        write(first, source, id=1),
        write(last, source.but(lkey=0), id=2, flags=Flag.NONE),
        write(last, source, id=3),
    )
    assert near.send_cq.outcomes(3) == [(1, Status.SUCCESS), (2, Status.LOC_PROT_ERR), (3, FLUSHED)]
    assert near.receive_cq.outcomes(1) == [(9, FLUSHED)]
    assert near.state() == State.ERR
    assert first.holds(source)
    assert last.is_zero()


@TRANSPORTS
@pytest.mark.parametrize("through", [State.RTS, State.ERR])
def test_a_reset_qp_starts_afresh(a, b, transport, through):
    near, far = connect(a, b, transport)
    assert carries_data(near, far)
    stale = b.zeroes(256)
    far.receive(stale)
    if through == State.ERR:
        far.modify(State.ERR)
        assert far.receive_cq.next().status == FLUSHED

    for qp in (near, far):
        qp.modify(State.RESET)
    join(near, far, Path(psn=0x777777, mtu=256, ip=6))

    assert carries_data(near, far)
    assert carries_data(far, near)
    assert stale.is_zero()


def test_reset_discards_pending_sends(a, b):
    near, far = connect(a, b)
    near.post(*[send(a.noise(3000))] * 3)
    for qp in (near, far):
        qp.modify(State.RESET)
    near.send_cq.poll(3)
    assert carries_data(*join(near, far, Path(psn=0x800000)))
    assert near.send_cq.poll() == []


@pytest.mark.parametrize("transport", [UC, UD])
def test_a_local_error_stops_only_the_send_queue(a, b, transport):
    near, far = connect(a, b, transport)
    near.post(send(a.noise(8).but(lkey=0), id=1), send(id=2))
    assert near.send_cq.outcomes(2) == [(1, Status.LOC_PROT_ERR), (2, FLUSHED)]
    assert near.state() == State.SQE

    assert near.attempt(send()) == FLUSHED
    assert carries_data(far, near)

    near.modify(State.RTS)
    assert carries_data(near, far)


def test_destroying_a_busy_qp_harms_no_other(a, b):
    neighbours = connect(a, b)
    source, target = a.noise(200_000), b.zeroes(200_000)
    for first in (0, 1):
        qps = connect(a, b)
        qps[0].post(*[write(target, source), read(target, source)] * 8)
        qps[first].destroy()
        qps[1 - first].destroy()
        assert carries_data(*neighbours)
