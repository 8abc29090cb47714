# SPDX-License-Identifier: GPL-2.0
"""Remote atomics are atomic against the CPU's."""

import ctypes
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from verbs.support.connection import connect
from verbs.support.constants import Access
from verbs.support.requests import Chain, compare_swap, fetch_add

ATOMIC_GLOB = 2
#: The CPU counts below this bit, the network from it up.
UNIT = 1 << 40
BATCH = 32


@pytest.fixture(scope="module")
def count(tmp_path_factory):
    library = tmp_path_factory.mktemp("counter") / "counter.so"
    source = Path(__file__).parent / "support/counter.c"
    options = ["-O1", "-shared", "-nostdlib", "-o", library, source, "-lgcc"]
    subprocess.run(["gcc", *options], check=True)
    function = ctypes.CDLL(library).count
    function.restype, function.argtypes = ctypes.c_uint64, [ctypes.c_void_p] * 2
    return function


@contextmanager
def counting(count, word):
    """Has another CPU increment `word`. Yields the future number of increments."""
    cpus = os.sched_getaffinity(0)
    stop = ctypes.c_uint64()

    def run():
        os.sched_setaffinity(0, {max(cpus)})
        return count(word.address, ctypes.byref(stop))

    with ThreadPoolExecutor(1) as pool:
        increments = pool.submit(run)
        try:
            os.sched_setaffinity(0, cpus - {max(cpus)})
            yield increments
        finally:
            stop.value = 1
            os.sched_setaffinity(0, cpus)


def test_atomicity_is_advertised_as_global(b):
    assert b.limits.atomic_cap == ATOMIC_GLOB


@pytest.mark.parametrize("paging", [Access.NONE, Access.ON_DEMAND])
def test_no_update_is_lost(a, b, count, paging):
    near, _ = connect(a, b, depth=2 * BATCH)
    word = b.zeroes(8, Access.FULL | paging)
    results, ignored = a.zeroes(8 * BATCH), a.zeroes(8)
    # A comparison that fails must not write the old value back.
    miss = compare_swap(word, ignored, 2**64 - 1, 0, flags=0)
    chain = Chain([r for slot in results.split(8) for r in (miss, fetch_add(word, slot, UNIT))])
    additions = overlaps = 0
    deadline = time.monotonic() + 90

    with counting(count, word) as increments:
        while overlaps < 1500:
            assert time.monotonic() < deadline, "The CPU hardly ran alongside the requests"
            near.post_chain(chain)
            near.send_cq.successes(BATCH)
            additions += BATCH
            overlaps += len({seen % UNIT for seen in memoryview(results.load()).cast("Q")}) - 1

    assert divmod(word.word(), UNIT) == (additions, increments.result())
