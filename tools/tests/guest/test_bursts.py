# SPDX-License-Identifier: GPL-2.0
"""Holding doorbells back speeds long bursts up, and costs any other post little or nothing.

On the instruction clock, with the program of the benchmark's gate: Python posts too slowly.
"""

import json
import platform
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from harness.bench import programs
from harness.bench.gate.workloads import Burst
from harness.lab.networks import GUEST
from harness.lab.tracing import traced
from harness.lab.waiting import SLOWNESS

# On the debug kernel a post takes a millisecond, so that no posts ever make a burst.
pytestmark = [pytest.mark.guest(icount=True), pytest.mark.quick]

#: What the manual allows a burst in microseconds: the wait for the timer, and its interrupt.
MOST_ADDED = 20 + 5
CLOCK_MONOTONIC_COARSE = 6
#: The kernel's tick in microseconds.
TICK = time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e6


@pytest.fixture(scope="module")
def timed(pair):
    """Gives microseconds: by default, those within which nine bursts in ten have arrived."""
    program = programs.compile_here(Burst.sources)
    nodes = programs.prepare(pair) | {"impair": ""}
    switch = Path("/sys/class/infiniband", pair.a.device, "doorbell_batching")

    def run(burst, *prefix, batching=True, figure="ninth_decile"):
        settings = programs.environment(nodes | asdict(burst))
        if not batching:
            switch.write_text("0")
        try:
            printed = json.loads(GUEST.run("env", *settings, *prefix, program, timeout=3600))
        finally:
            if not batching:
                switch.write_text("1")
        assert "failure" not in printed
        return printed[figure]

    return run


@pytest.fixture(scope="module")
def lone(timed):
    return timed(Burst(posts=1))


@pytest.mark.parametrize(("posts", "before"), [(2, 0), (8, 0), (9, 0), (10, 0), (17, 0), (2, 64)])
def test_a_burst_is_hardly_slower_than_one_by_one(timed, lone, posts, before):
    burst = Burst(posts=posts, before=before)
    allowed = MOST_ADDED if SLOWNESS == 1 else 2 * lone
    assert timed(burst) < timed(burst, batching=False) + allowed


@pytest.mark.parametrize(("before", "pause"), [(32, 200e-6), (32, 0), (0, 0)])
def test_a_lone_post_is_not_held(timed, lone, before, pause):
    assert timed(Burst(posts=1, before=before, pause=pause, rounds=101)) < 1.2 * lone


def test_a_long_burst_is_much_faster_unless_the_switch_is_off(timed):
    burst = Burst(posts=64)
    assert timed(burst) < timed(burst, batching=False) / 2


@pytest.mark.parametrize("size", [64, 4096])
def test_what_was_held_leaves_though_no_worker_can_run(timed, size):
    """If a tick falls within the timer's softirq, the kernel leaves the receiver's softirq to
    ksoftirqd. That cannot run either, so the packets have left but arrive with the next tick."""
    burst, real_time = Burst(posts=32, size=size), ("chrt", "--fifo", 1)
    assert timed(burst, *real_time, figure="duration") < 1.5 * timed(burst, figure="duration")
    assert timed(burst, *real_time, figure="longest") < 1.5 * timed(burst) + TICK


@pytest.fixture
def frequent_turns():
    """Has a worker wait 1 ms beside a real-time program, and not the kernel's usual 950."""
    server = Path("/sys/kernel/debug/sched/fair_server/cpu0")
    usual = {name: (server / name).read_text() for name in ("period", "runtime")}
    (server / "runtime").write_text("1000000")
    (server / "period").write_text("2000000")
    yield
    for name, value in usual.items():
        (server / name).write_text(value)


@pytest.mark.guest(icount=True, threadirqs=True)
def test_what_was_held_leaves_though_the_thread_for_timers_cannot_run(timed, frequent_turns):
    """Left alone, it would go with the probe timer of the first posts, after 10 ms."""
    with traced("rxe:rxe_tx") as events:
        longest = timed(Burst(posts=32, seconds=2), "chrt", "--fifo", 99, figure="longest")

    assert longest < 5000
    held = any(each.task.startswith("kworker") for each in events)
    assert held == ("PREEMPT_RT" not in platform.version())
