# SPDX-License-Identifier: GPL-2.0
"""A process pays for what the driver keeps for it, and its cgroups bound that.

`verbs/test_ring_memory.py` covers the pages of rings.
"""

import errno
import mmap
import re
from contextlib import ExitStack

import pytest
from verbs.support.cgroups import own_cgroup
from verbs.support.connection import join
from verbs.support.constants import HUGE_PAGE, PAGE, UD, Access
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.memory import libc
from verbs.support.requests import read
from verbs.support.waiting import eventually

from stability.support.allocations import kept_allocations
from stability.support.creation import KINDS, creation

DRIVER = "[rdma_rxe]"


def test_the_driver_charges_all_that_it_allocates(a, b):
    memory = a.memory(64 * PAGE).clear()
    with ExitStack() as stack, kept_allocations() as kept:
        user = stack.enter_context(Endpoint(a.device))
        near, _ = join(user.qp(srq=user.srq()), b.qp())
        near.send_cq.resize(1000)
        user.window(2).bind(near, user.register(memory))
        user.register(memory, Access.ON_DEMAND)
        user.ah(b.node.ipv4)
        user.qp(UD).attach("239.1.2.3")

    ours = [allocation for allocation in kept if allocation.caller.endswith(DRIVER)]
    assert len(ours) > 50
    assert [allocation.caller for allocation in ours if not allocation.charged] == []


def test_little_of_an_object_is_left_uncharged(a):
    """That part is allocated by ib_core, and by vmalloc for its own records."""
    for kind in KINDS:
        create, count = creation(a, kind), 4
        create()
        with kept_allocations() as kept:
            for _ in range(count):
                create()
        uncharged = sum(allocation.size for allocation in kept if not allocation.charged) // count
        print(
            f"{kind}: {uncharged} of {sum(allocation.size for allocation in kept) // count} bytes"
        )
        assert 0 < uncharged < PAGE, kind


def test_the_page_tables_that_a_peer_fills_are_charged(a, b):
    """An ODP worker makes them, and each READ of one byte here costs a page."""
    count, local = 512, a.zeroes(1)
    with own_cgroup() as group:
        near, _ = join(a.qp(depth=count, send_cq=a.cq(count)), b.qp())
        memory = b.memory(count * HUGE_PAGE)
        # This fails on a kernel that has no such pages anyway.
        libc.madvise(memory.address, memory.size, mmap.MADV_NOHUGEPAGE)
        remote = b.register(memory, Access.REMOTE_READ | Access.ON_DEMAND)

        def page_tables():
            return int(
                re.search(r"^pagetables (\d+)", (group / "memory.stat").read_text(), re.M)[1]
            )

        near.run(*(read(part.part(0, 1), local) for part in remote.split(HUGE_PAGE)), timeout=60)
        eventually(lambda: page_tables() >= count * PAGE * 3 // 4, "the charge", 10)


@pytest.mark.parametrize("kind", KINDS)
def test_the_rdma_cgroup_bounds_objects(a, kind):
    name = a.node.device
    with own_cgroup() as group:
        with Endpoint(a.device) as user:
            create = creation(user, kind)
            used = int(
                re.search(rf"{name} .*object=(\d+)", (group / "rdma.current").read_text())[1]
            )
            (group / "rdma.max").write_text(f"{name} hca_object={used + 3}")
            for _ in range(3):
                create()
            with refused(errno.EAGAIN):
                create()
        assert f"{name} hca_handle=0 hca_object=0" in (group / "rdma.current").read_text()


def test_the_rdma_cgroup_bounds_contexts(a):
    with own_cgroup() as group:
        (group / "rdma.max").write_text(f"{a.node.device} hca_handle=1")
        with Endpoint(a.device), pytest.raises(OSError, match="Errno"):
            Endpoint(a.device)
        with Endpoint(a.device) as user:
            assert user.cq().size
