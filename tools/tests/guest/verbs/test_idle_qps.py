# SPDX-License-Identifier: GPL-2.0
"""QPs that have nothing to do. On the instruction clock, where a wait costs nothing."""

import time
from pathlib import Path

import pytest

from harness.lab.waiting import SLOWNESS
from verbs.support.connection import aim
from verbs.support.constants import State, Status

pytestmark = pytest.mark.guest(icount=True)

#: The share of a CPU that each may take: 1% for 8,000.
MAX_SHARE = 0.01 / 8000 * SLOWNESS
PROMISED = 2


def busy_share(seconds=50):
    """How much of that time the CPU is not idle. The kernel tells it in hundredths of a second."""
    uptime = Path("/proc/uptime")
    before = uptime.read_text().split()
    time.sleep(seconds)
    total, idle = (
        float(x) - float(y) for x, y in zip(uptime.read_text().split(), before, strict=True)
    )
    return 1 - idle / total


def stop(qp):
    qp.modify(State.INIT, pkey_index=0, port_num=1, access=0)
    qp.modify(State.ERR)


def stopped(endpoint, cq, count):
    qps = [endpoint.qp(depth=1, send_cq=cq, receive_cq=cq) for _ in range(count)]
    for qp in qps:
        stop(qp)
    return qps


@pytest.mark.timeout(300)
def test_they_take_no_cpu_in_any_state(a, b, record_property):
    cq, peer, count = a.cq(), b.qp(), 1000
    # The interfaces are new, and still announce themselves at first.
    time.sleep(10)
    background = busy_share()
    stopped(a, cq, count)
    # If each of these had a timer, one state's would be enough to exceed the limit.
    for state in (State.RESET, State.INIT, State.RTR, State.RTS, State.SQD):
        for _ in range(count // 10):
            qp = a.qp(depth=1, send_cq=cq, receive_cq=cq)
            aim(qp, peer, until=state)
            if state == State.SQD:
                qp.modify(state)

    share = busy_share() - background

    record_property("percent of a CPU", round(share * 100, 3))
    assert share < count * MAX_SHARE


def test_late_receives_are_flushed_in_time(a):
    # More QPs than the driver looks at in one go.
    cq = a.cq(1000)
    qps = stopped(a, cq, 600)
    for pause in (0.1, 0.5, 10):
        time.sleep(pause)
        for qp in qps:
            qp.receive(id=qp.number)
        time.sleep(PROMISED)
        flushed = sorted((done.id, done.status) for done in cq.poll(len(qps)))
        assert flushed == sorted((qp.number, Status.WR_FLUSH_ERR) for qp in qps)


@pytest.mark.parametrize("pause", [0, 5])
def test_a_qp_that_stops_again_is_flushed_again(a, pause):
    qp = a.qp()
    for id in range(3):
        stop(qp)
        time.sleep(0.1)
        qp.receive(id=id)
        time.sleep(PROMISED)
        assert [done.id for done in qp.receive_cq.poll(2)] == [id]
        qp.modify(State.RESET)
        time.sleep(pause)
