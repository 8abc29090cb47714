# SPDX-License-Identifier: GPL-2.0
"""The limits that take much time or memory to reach. `verbs/test_limits.py` has the others."""

import errno
import time

import pytest
from verbs.support.connection import QKEY, Path, carries_data, connect, join
from verbs.support.constants import GRH, RC, UD
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.requests import Destination, read, send

from stability.support import gauges
from stability.support.creation import creation

pytestmark = pytest.mark.usefixtures("quiet_kernel")

ROOMY = pytest.mark.guest(memory=8192)


def test_the_largest_cq(a, b):
    cq = a.cq(a.limits.max_cqe)
    assert cq.size == a.limits.max_cqe
    assert carries_data(*join(a.qp(send_cq=cq), b.qp()))


def test_one_inline_byte_too_many(a):
    assert a.qp(inline=512).granted.max_inline_data == 512
    with refused(errno.EINVAL):
        a.qp(inline=513)


def test_as_many_reads_as_advertised_are_answered(a, b):
    limit = a.limits.max_qp_init_rd_atom
    near, _ = connect(a, b, RC, Path(reads=limit), depth=limit + 1)
    source, target = b.noise(8 * (limit + 1)), a.zeroes(8 * (limit + 1))
    near.run(*map(read, source.split(8), target.split(8)))
    assert target.holds(source)


@pytest.mark.long
@ROOMY
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", ["pd", "ah", "mr", "mw", "cq", "srq"])
def test_as_many_objects_as_advertised(a, b, kind):
    near, far = connect(a, b)
    source, target = a.noise(8), b.zeroes(8)
    with Endpoint(b.device) as hoarder:
        create = creation(hoarder, kind)
        # ib_core does not count address handles or windows, and there are none yet.
        for _ in range(getattr(b.limits, f"max_{kind}") - gauges.objects(b.device).get(kind, 0)):
            create()

        start = time.monotonic()
        with refused(errno.ENOMEM):
            create()
        assert time.monotonic() - start < 1
        far.receive(target)
        near.run(send(source))
        assert target.holds(source)
    creation(b, kind)()


@pytest.mark.long
@ROOMY
@pytest.mark.timeout(3600)
def test_as_many_qps_as_memory_allows(a, b):
    """All that are advertised would take more than 30 GiB."""
    with Endpoint(b.device) as hoarder:
        create, made = creation(hoarder, "qp"), 0
        while gauges.available_memory() > 1 << 30:
            for _ in range(4096):
                create()
            made += 4096
        print(f"{made} QPs")
        assert made >= 1 << 17
        assert carries_data(*connect(a, b))


@pytest.mark.long
@ROOMY
@pytest.mark.timeout(1200)
def test_as_many_multicast_groups_as_advertised(a, b):
    near, far = connect(a, b, UD)
    *groups, extra = (f"239.1.{n >> 8}.{n & 255}" for n in range(b.limits.max_mcast_grp + 1))
    for group in groups:
        far.attach(group)
    with refused(errno.ENOMEM):
        far.attach(extra)

    far.detach(groups[0])
    far.attach(extra)
    source, target = a.noise(8), b.zeroes(GRH + 8)
    far.receive(target)
    near.run(send(source, to=Destination(a.ah(extra), 0xFFFFFF, QKEY)))
    far.received()
    assert target.part(GRH).holds(source)
