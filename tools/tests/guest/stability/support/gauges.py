# SPDX-License-Identifier: GPL-2.0
"""What the kernel holds."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

from verbs.support.constants import PAGE

from harness.lab.networks import GUEST
from harness.lab.waiting import SLOWNESS

#: The debug kernel's records of other allocations.
BOOKKEEPING = "kmemleak_"


def objects(device):
    """How many of each kind of object ib_core knows on a device."""
    [summary] = json.loads(GUEST.run("rdma", "-j", "resource", "show", device.node.device))
    return summary


def _numbers(file):
    rows = map(str.split, Path(file).read_text().splitlines())
    return {name.rstrip(":"): int(value) for name, value, *_ in rows}


def available_memory():
    return _numbers("/proc/meminfo")["MemAvailable"] * 1024


def pinned_pages():
    # Each CPU keeps a share of these counts to itself for a while.
    Path("/proc/sys/vm/stat_refresh").read_text()
    events = _numbers("/proc/vmstat")
    return events["nr_foll_pin_acquired"] - events["nr_foll_pin_released"]


def kernel_memory():
    """The bytes in live slab objects by cache, in vmalloc areas and in pinned pages."""
    # The first silences the second, which drops cached inodes and dentries.
    for command in "42":
        Path("/proc/sys/vm/drop_caches").write_text(command)
    # Otherwise what waits on a CPU's free list, or in KASAN's quarantine, counts as live.
    for cache in Path("/sys/kernel/slab").iterdir():
        if not cache.is_symlink():
            (cache / "shrink").write_text("1")
    # vmalloc keeps the records of freed areas until tens of MiB of addresses are due.
    freed = {"vmap_area": Path("/proc/vmallocinfo").read_text().count("unpurged vm_area")}
    rows = map(str.split, Path("/proc/slabinfo").read_text().splitlines()[2:])
    held = {
        name: (int(live) - freed.get(name, 0)) * int(size)
        for name, live, _, size, *_ in rows
        if not name.startswith(BOOKKEEPING)
    }
    vmalloc = _numbers("/proc/meminfo")["VmallocUsed"] * 1024
    return held | {"vmalloc": vmalloc, "pinned": pinned_pages() * PAGE}


@contextmanager
def memory_returns(slack, timeout=60):
    """Expects the kernel's memory to come back to within `slack` bytes after the block."""
    before = kernel_memory()
    yield
    deadline = time.monotonic() + timeout * SLOWNESS
    while True:
        growth = {name: size - before.get(name, 0) for name, size in kernel_memory().items()}
        largest = sorted(growth.items(), key=lambda item: -item[1])[:5]
        report = f"The kernel holds {sum(growth.values())} bytes more; most in {largest}"
        if sum(growth.values()) <= slack:
            print(report)
            return
        assert time.monotonic() < deadline, report
        time.sleep(1)
