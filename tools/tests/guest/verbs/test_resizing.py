# SPDX-License-Identifier: GPL-2.0
"""Queues keep their entries, in order, when their size changes."""

import errno

import pytest

from verbs.support.connection import join
from verbs.support.libibverbs import refused
from verbs.support.requests import NOWHERE, send, write

SIZES = pytest.mark.parametrize("size", [6, 500])


@SIZES
def test_a_cq(a, b, size):
    cq = a.cq(15)
    near, _ = join(a.qp(send_cq=cq), b.qp())
    fence, _ = join(a.qp(), b.qp())
    # The pending entries wrap around the end of the ring.
    near.run(*[write(NOWHERE)] * 13)
    near.post(*(write(NOWHERE, id=id) for id in range(6)))
    fence.run(write(NOWHERE))

    with refused(errno.EINVAL):
        cq.resize(5)
    cq.resize(size)

    assert size <= cq.size < 2 * size
    near.post(write(NOWHERE, id=6))
    assert [done.id for done in cq.successes(7)] == list(range(7))


@SIZES
def test_an_srq(a, b, size):
    srq, source, targets = b.srq(15, sges=4), a.noise(4), b.zeroes(4 * 7).split(4)
    near, far = join(a.qp(), b.qp(srq=srq))
    for _ in range(13):
        srq.receive()
    near.run(*[send()] * 13)
    far.receive_cq.successes(13)
    for id in range(6):
        srq.receive(*targets[id].split(1), id=id)

    with refused(errno.EINVAL):
        srq.resize(3)
    srq.resize(size)

    assert size <= srq.query().max_wr < 2 * size
    srq.receive(targets[6], id=6)
    near.run(*[send(source)] * 7)
    assert [got.id for got in far.receive_cq.successes(7)] == list(range(7))
    assert all(target.holds(source) for target in targets)
