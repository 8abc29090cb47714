# SPDX-License-Identifier: GPL-2.0
"""Resizing a large queue holds up neither its CPU's timers nor its traffic.

On the instruction clock, where a busy host cannot make a timer late.
"""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.lab.waiting import SLOWNESS
from verbs.support.connection import join
from verbs.support.requests import NOWHERE, send, write
from verbs.support.rings import with_rings
from verbs.support.waiting import eventually

pytestmark = pytest.mark.guest(icount=True)

ENTRIES = 1_000_000
#: Some of the entries, which are given their own number as their ID.
SAMPLES = range(ENTRIES - 1, 0, -9973)
TICK = 0.002 * SLOWNESS
#: Even without the driver, the debug kernel holds a task that allocates memory for up to 62 ms,
#: once in every few thousand allocations.
DEBUG_STALL = 0.07 if Path("/sys/kernel/debug/kmemleak").exists() else 0
MAX_DELAY = 0.002 * SLOWNESS + DEBUG_STALL


def resize_between_ticks(queue, work):
    """Resizes while a real-time thread calls `work` with 0, 1, ... and sleeps in between.

    Returns the new ring, and how late that thread was each time.
    """
    done, delays = threading.Event(), []

    def tick():
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        while not done.is_set():
            work(len(delays))
            start = time.monotonic()
            time.sleep(TICK)
            delays.append(time.monotonic() - start - TICK)

    def resize():
        with ThreadPoolExecutor(1) as pool:
            ticking = pool.submit(tick)
            try:
                time.sleep(2 * TICK)
                queue.resize(2**20)
            finally:
                done.set()
            ticking.result()

    return with_rings(resize)[1], delays


def number(ring, entries):
    for entry in entries:
        ring.slot(ring.consumer.value + entry).store_word(entry)


def test_a_cq(a, b, record_property):
    cq, old = with_rings(lambda: a.cq(ENTRIES))
    near, _ = join(a.qp(send_cq=cq), b.qp())
    # Far quicker than a million requests: as if they had completed, and not been polled.
    old.consumer.value = -ENTRIES & old.mask
    number(old, SAMPLES)

    new, delays = resize_between_ticks(cq, lambda id: near.post(write(NOWHERE, id=id)))

    record_property("worst delay in ms", round(max(delays) * 1e3, 2))
    assert max(delays) < MAX_DELAY
    eventually(lambda: new.pending() == ENTRIES + len(delays), "every completion")
    assert [new.slot(entry).word() for entry in SAMPLES] == list(SAMPLES)
    new.consumer.value = ENTRIES
    assert [done.id for done in cq.successes(len(delays))] == list(range(len(delays)))


def test_an_srq(a, b, record_property):
    srq, old = with_rings(lambda: b.srq(ENTRIES))
    near, far = join(a.qp(), b.qp(srq=srq, receive_cq=b.cq(4000)))
    number(old, [*range(4000), *SAMPLES])
    old.producer.value = ENTRIES

    new, delays = resize_between_ticks(srq, lambda _: near.post(send(flags=0)))

    record_property("worst delay in ms", round(max(delays) * 1e3, 2))
    assert max(delays) < MAX_DELAY
    near.run(send())
    taken = len(delays) + 1
    assert [got.id for got in far.receive_cq.successes(taken)] == list(range(taken))
    assert new.pending() == ENTRIES - taken
    first = new.consumer.value - taken
    assert all(new.slot(first + entry).word() == entry for entry in SAMPLES if entry >= taken)
