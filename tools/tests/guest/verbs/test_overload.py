# SPDX-License-Identifier: GPL-2.0
"""Peers that are late, dead or swamped, with the timeout and retry count that most programs use.

On the instruction clock, where a wait costs nothing and a busy host cannot cause a timeout.
"""

import time

import pytest

from harness.lab.networks import GUEST, impaired
from verbs.support.connection import Path, ack_timeout, aim, connect, join
from verbs.support.constants import RC, State, Status
from verbs.support.requests import NOWHERE, write
from verbs.support.shaping import statistics

pytestmark = [
    pytest.mark.guest(icount=True),
    pytest.mark.parametrize("devices", ["bridged"], indirect=True),
]

USUAL = Path(timeout=14, retries=7)


def completions(cq, count, seconds):
    """Those of the next `count` that come within `seconds`. It seldom polls, as that is work."""
    taken, deadline = [], time.monotonic() + seconds
    while len(taken) < count and time.monotonic() < deadline:
        time.sleep(0.05)
        taken += cq.poll(count - len(taken))
    return taken


def test_a_peer_that_is_five_seconds_late_is_waited_for(a, b):
    # Many QPs, so that an unlucky draw of the timers' jitter is among them.
    cq, size = a.cq(), 4096
    pairs = [(a.qp(send_cq=cq), b.qp()) for _ in range(16)]
    source, target = a.noise(len(pairs) * size), b.zeroes(len(pairs) * size)
    for near, far in pairs:
        aim(near, far, USUAL)
        aim(far, near, USUAL, until=State.INIT)
    for (near, _), there, here in zip(pairs, target.split(size), source.split(size), strict=True):
        near.post(write(there, here))

    assert completions(cq, 1, seconds=5) == []
    for near, far in pairs:
        aim(far, near, USUAL)

    statuses = [done.status for done in completions(cq, len(pairs), seconds=10)]
    assert statuses == [Status.SUCCESS] * len(pairs)
    assert target.holds(source)


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
def test_a_dead_peer_is_reported_within_fifteen_seconds(a, b, warm):
    near, _ = connect(a, b, RC, USUAL)
    if warm:
        near.run(write(NOWHERE))
    with impaired("pa", "loss 100%"):
        start = time.monotonic()
        near.post(write(NOWHERE, id=1), write(NOWHERE, id=2))
        outcomes = [(done.id, done.status) for done in completions(near.send_cq, 2, seconds=15)]
        elapsed = time.monotonic() - start

    assert outcomes == [(1, Status.RETRY_EXC_ERR), (2, Status.WR_FLUSH_ERR)]
    assert elapsed > (USUAL.retries + 0.5) * ack_timeout(USUAL.timeout)


def test_no_qp_dies_in_an_incast(a, b):
    # The queue holds 30 packets, and so not even one for each QP.
    count, size, cq = 128, 8192, a.cq()
    qps = [join(a.qp(send_cq=cq), b.qp(), USUAL)[0] for _ in range(count)]
    source, target = a.noise(count * size), b.zeroes(count * size)
    GUEST.shell("tc qdisc add dev pb root tbf rate 10mbit burst 8kb limit 32kb")
    try:
        for qp, there, here in zip(qps, target.split(size), source.split(size), strict=True):
            qp.post(write(there, here))
        statuses = [done.status for done in completions(cq, count, seconds=30)]
        assert statistics(GUEST, "pb")["drops"]
    finally:
        GUEST.shell("tc qdisc delete dev pb root")

    assert statuses == [Status.SUCCESS] * count
    assert target.holds(source)
