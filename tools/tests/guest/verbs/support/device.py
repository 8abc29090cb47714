# SPDX-License-Identifier: GPL-2.0
"""An RDMA device: the facts about it that outlive a test."""

import ipaddress
import time
from contextlib import contextmanager
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

from verbs.support.libibverbs import lib, made


def gid(address):
    """The GID of an IPv4 or IPv6 address."""
    packed = ipaddress.ip_address(address).packed
    return packed if len(packed) == 16 else bytes(10) + b"\xff\xff" + packed


#: CLOCK_MONOTONIC_COARSE, which advances with the kernel's tick.
_TICKS = 6
_last_read = None


@contextmanager
def _fresh_counters():
    """Waits for a new tick, since ib_core's files repeat their values within one."""
    global _last_read
    while time.clock_gettime_ns(_TICKS) == _last_read:
        time.sleep(0.0005)
    yield
    _last_read = time.clock_gettime_ns(_TICKS)


class Device:
    """The device of a harness node."""

    def __init__(self, node, *, addressed=True):
        self.node = node
        self._list = made(lib.ibv_get_device_list(None))
        pointers = takewhile(bool, (self._list[index] for index in count()))
        [self.pointer] = (p for p in pointers if lib.ibv_get_device_name(p).decode() == node.device)
        gids = node.gids() if addressed else None
        #: By IP version.
        self.gid_index = gids and {version: gids[node.address(version)] for version in (4, 6)}
        self._counters = Path("/sys/class/infiniband", node.device, "ports/1/hw_counters")

    def close(self):
        lib.ibv_free_device_list(self._list)

    @cached_property
    def mac(self):
        return self.node.run("cat", f"/sys/class/net/{self.node.netdev}/address").strip()

    def counter(self, name):
        with _fresh_counters():
            return int((self._counters / name).read_bytes())

    def drops(self):
        """How many packets were dropped, by reason."""
        files = self._counters.glob("drop_*")
        with _fresh_counters():
            return {file.name.removeprefix("drop_"): int(file.read_bytes()) for file in files}
