# SPDX-License-Identifier: GPL-2.0
"""A program that spins at a real-time priority has its deferred work done by another CPU.

The kernel lets other tasks have the program's CPU once a second, so the work ends either way. What
tells the two apart on a machine of any speed is where it was done.
"""

import os
import time
from contextlib import contextmanager

import pytest

from harness.lab.tracing import traced
from verbs.support import librxedv as dv
from verbs.support.connection import Path, connect
from verbs.support.constants import State, Status
from verbs.support.requests import NOWHERE, write

pytestmark = pytest.mark.guest(cpus=2)

FREE, BUSY = 0, 1
MIB = 1 << 20


@contextmanager
def real_time():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {BUSY})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cpus)


def spin_for(qp, request):
    """Returns the request's status, and the CPU of each batch that a worker sent for it."""
    with traced("rxe:rxe_tx") as events, real_time():
        qp.post(request)
        deadline = time.monotonic() + 60
        while not (done := qp.send_cq.poll()):
            assert time.monotonic() < deadline
    cpus = [event.cpu for event in events if event.task.startswith("kworker")]
    assert cpus, "Nothing was left to a worker"
    return done[0].status, cpus


def unanswered(a, b):
    near, far = connect(a, b, path=Path(timeout=12, retries=3))
    far.modify(State.RESET)
    return near


def test_the_rest_of_a_long_message_is_sent(a, b):
    near, _ = connect(a, b)
    source, target = a.noise(2 * MIB), b.zeroes(2 * MIB)
    status, cpus = spin_for(near, write(target, source))
    assert (status, cpus[0]) == (Status.SUCCESS, FREE)
    assert target.holds(source)


def test_timers_resend_and_give_up(a, b):
    status, cpus = spin_for(unanswered(a, b), write(NOWHERE))
    assert (status, cpus[0]) == (Status.RETRY_EXC_ERR, FREE)


def test_an_engine_that_was_chosen_is_kept(a, b):
    dv.configure(a.pd, engines={BUSY})
    status, cpus = spin_for(unanswered(a, b), write(NOWHERE))
    assert (status, set(cpus)) == (Status.RETRY_EXC_ERR, {BUSY})
