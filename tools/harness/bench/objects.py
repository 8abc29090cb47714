# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: what objects cost."""

import mmap
import re
import time
from ctypes import addressof, c_char
from pathlib import Path

from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.enums import IBV_ACCESS_LOCAL_WRITE, IBV_QPT_RC
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr

from harness.bench.rows import Row
from harness.lab.networks import Pair

_QPS = 1000


def _free_kib() -> int:
    """Counts the pages on the per-CPU lists too, which `MemFree` leaves out."""
    zones = Path("/proc/zoneinfo").read_text()
    pages = re.findall(r"(?:pages free|count:) +(\d+)", zones)
    return sum(map(int, pages)) * mmap.PAGESIZE // 1024


def qp_memory(row: Row, nodes: Pair) -> float:
    """The memory of an RC QP whose two queues each hold `row.size` requests."""
    with Context(name=nodes.a.device) as context, PD(context) as pd:
        cq = CQ(context, 16)
        sizes = QPCap(max_send_wr=row.size, max_recv_wr=row.size)
        attributes = QPInitAttr(qp_type=IBV_QPT_RC, scq=cq, rcq=cq, cap=sizes)
        # What earlier rows have freed returns in its own time.
        time.sleep(5)
        before = _free_kib()
        qps = [QP(pd, attributes, QPAttr()) for _ in range(_QPS)]
        return (before - _free_kib()) / len(qps)


def registration(row: Row, nodes: Pair) -> float:
    """The time to register memory whose pages are present."""
    memory = mmap.mmap(-1, row.size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    address = addressof(c_char.from_buffer(memory))
    with Context(name=nodes.a.device) as context, PD(context) as pd:
        start = time.monotonic()
        with MR(pd, row.size, IBV_ACCESS_LOCAL_WRITE, address=address):
            return (time.monotonic() - start) * 1e3 * 2**30 / row.size
