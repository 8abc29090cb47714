# SPDX-License-Identifier: GPL-2.0
"""The memory of rings: who can map it, what is in it at first, and who pays for it."""

import errno

import pytest

from verbs.support import commands
from verbs.support.cgroups import charged, own_cgroup
from verbs.support.constants import MIB, PAGE
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.memory import map_memory
from verbs.support.rings import HEADER, Ring, with_rings
from verbs.support.waiting import eventually

OWNERS = {
    "CQ": lambda endpoint, _, depth: endpoint.cq(depth),
    "SRQ": lambda endpoint, _, depth: endpoint.srq(depth),
    "QP": lambda endpoint, cq, depth: endpoint.qp(depth=depth, send_cq=cq, receive_cq=cq),
}


@pytest.mark.parametrize("kind", OWNERS)
def test_a_new_ring_holds_only_its_geometry(a, kind):
    """Each ring is likely to get the pages of the one before."""
    cq = a.cq()
    for _ in range(4):
        owner, *rings = with_rings(lambda: OWNERS[kind](a, cq, 1000))
        assert rings
        for ring in rings:
            assert ring.span.part(8).is_zero()
            assert HEADER + (ring.mask + 1) * ring.slot_size <= ring.span.size
            ring.span.part(HEADER).scramble()
        owner.destroy()


@pytest.mark.parametrize("kind", OWNERS)
def test_rings_are_charged_to_the_callers_cgroup(a, kind):
    cq = a.cq()
    with own_cgroup() as group:
        before = charged(group)
        owners, *rings = with_rings(lambda: [OWNERS[kind](a, cq, 32767) for _ in range(4)])
        size = sum(ring.span.size for ring in rings)
        # Each CPU charges ahead, and Python allocates as well.
        assert charged(group) - before > size - MIB > MIB
        peak = charged(group)
        for owner in owners:
            owner.destroy()
        eventually(lambda: charged(group) < peak - size // 2, "the charge to be returned")


def test_an_offset_works_only_for_its_context_and_size(a):
    cq = commands.create_cq(a, 1000)
    with Endpoint(a.device) as stranger, refused(errno.EINVAL):
        stranger.memory(cq.size, stranger.context.cmd_fd, offset=cq.offset)
    for size, offset in ((cq.size + PAGE, cq.offset), (cq.size, cq.offset + PAGE), (PAGE, 1 << 40)):
        with refused(errno.EINVAL):
            a.memory(size, a.context.cmd_fd, offset=offset)

    assert Ring(a.memory(cq.size, a.context.cmd_fd, offset=cq.offset)).mask >= cq.entries


def test_an_offset_dies_with_its_queue(a):
    cq = commands.create_cq(a, 1000)
    commands.destroy_cq(a, cq)
    with refused(errno.EINVAL):
        a.memory(cq.size, a.context.cmd_fd, offset=cq.offset)


def test_a_mapping_keeps_its_pages_after_its_queue(a):
    cq = commands.create_cq(a, 1000)
    span = map_memory(cq.size, a.context.cmd_fd, offset=cq.offset)
    contents = span.scramble().load()
    commands.destroy_cq(a, cq)
    for _ in range(4):
        a.cq(1000)
    assert span.holds(contents)
    span.unmap()
