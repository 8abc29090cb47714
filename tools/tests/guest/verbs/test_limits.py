# SPDX-License-Identifier: GPL-2.0
"""Each advertised limit can be reached, and one more is refused."""

import errno

import pytest

from verbs.support import libibverbs as c
from verbs.support.connection import Path, carries_data, connect, join, steps_to
from verbs.support.constants import PAGE, RC, Access, Flag, State
from verbs.support.libibverbs import check, lib, refused
from verbs.support.memory import Span
from verbs.support.requests import read, send

pytestmark = pytest.mark.usefixtures("quiet_kernel")


@pytest.mark.parametrize("queue", ["depth", "receive_depth"])
def test_the_deepest_queue(a, b, queue):
    limit, small = a.limits.max_qp_wr, {"depth": 1, "receive_depth": 1}
    with refused(errno.EINVAL):
        a.qp(**small | {queue: limit + 1})
    near, far = join(a.qp(**small | {queue: limit}), b.qp())
    assert (near.granted.max_send_wr if queue == "depth" else near.granted.max_recv_wr) >= limit
    assert carries_data(near, far)
    assert carries_data(far, near)


def test_the_deepest_srq(a, b):
    limit = b.limits.max_srq_wr
    with refused(errno.EINVAL):
        b.srq(limit + 1)
    srq = b.srq(limit)
    assert srq.query().max_wr >= limit
    near, far = join(a.qp(), b.qp(srq=srq))
    srq.receive(id=1)
    near.run(send())
    assert far.received().id == 1


def test_queues_hold_what_was_granted(a, b):
    near, far = connect(a, b, depth=5)
    srq = b.srq(5)
    sends, receives = near.granted.max_send_wr, far.granted.max_recv_wr
    assert min(sends, receives, srq.granted.max_wr) >= 5
    # Without a receive at the other end, no send leaves its queue.
    near.post(*[send()] * sends)
    for _ in range(srq.granted.max_wr):
        srq.receive()
    for _ in range(receives):
        near.receive()
    for one_more in (lambda: near.post(send()), near.receive, srq.receive):
        with refused(errno.ENOMEM):
            one_more()


def test_the_most_sges(a, b):
    limit = a.limits.max_sge
    for options in ({"sges": limit + 1, "receive_sges": 1}, {"receive_sges": limit + 1}):
        with refused(errno.EINVAL):
            a.qp(**options)
    near, far = connect(a, b, sges=limit)
    source, target = a.noise(limit), b.zeroes(limit)
    far.receive(*target.split(1))
    near.run(send(*source.split(1)))
    assert target.holds(source)

    count = a.limits.max_sge_rd
    near.run(read(target.scramble().part(0, count), *source.split(1)[:count]))
    assert source.part(0, count).holds(target.part(0, count))


def test_the_most_sges_in_an_srq(a, b):
    limit = b.limits.max_srq_sge
    with refused(errno.EINVAL):
        b.srq(sges=limit + 1)
    srq, source, target = b.srq(sges=limit), a.noise(limit), b.zeroes(limit)
    near, _ = join(a.qp(), b.qp(srq=srq))
    srq.receive(*target.split(1))
    near.run(send(source))
    assert target.holds(source)


@pytest.mark.parametrize("asked", [1, 100, 512])
def test_all_granted_inline_space_works(a, b, asked):
    near, far = connect(a, b, inline=asked)
    size = near.granted.max_inline_data
    assert size >= asked
    source, target = a.memory(2 * size).scramble(), b.zeroes(2 * size)
    for half in target.split(size):
        far.receive(half)
    near.run(*(send(half, flags=Flag.INLINE | Flag.SIGNALED) for half in source.split(size)))
    assert target.holds(source)


def test_too_much_inline_space(a):
    for size in (1 << 16, (1 << 32) - 1):
        with refused(errno.EINVAL):
            a.qp(inline=size)


def test_too_large_a_cq(a):
    cq = a.cq()
    for attempt in (a.cq, cq.resize):
        with refused(errno.EINVAL):
            attempt(a.limits.max_cqe + 1)


def test_the_largest_region(a):
    # The kernel lists the pages, eight bytes each, in one allocation of less than 2 GiB.
    limit, unmapped = a.limits.max_mr_size, Span(PAGE + 1, 0)
    assert (limit // PAGE + 1) * 8 < 2**31 <= (limit // PAGE + 2) * 8
    with refused(errno.EINVAL):
        a.register(unmapped.but(size=limit + 1))
    # No guest has that much, but only the memory is missing.
    with refused(errno.EFAULT):
        a.register(unmapped.but(size=limit))
    assert a.register(unmapped.but(size=limit + 1), Access.ON_DEMAND).lkey


def test_the_most_outstanding_reads(a, b):
    near, far, limits = a.qp(), b.qp(), a.limits
    steps = steps_to(near, far)
    near.modify(State.INIT, **steps[State.INIT])
    for state, name, limit in (
        (State.RTR, "max_dest_rd_atomic", limits.max_qp_rd_atom),
        (State.RTS, "max_rd_atomic", limits.max_qp_init_rd_atom),
    ):
        with refused(errno.EINVAL):
            near.modify(state, **steps[state] | {name: limit + 1})
        near.modify(state, **steps[state] | {name: limit})
        assert getattr(near.query(), name) == limit


def test_every_advertised_pkey_exists(a):
    count, pkey = a.limits.max_pkeys, (c.u16 * 1)()
    assert count == a.port().pkey_tbl_len
    check(lib.ibv_query_pkey(a.pointer, 1, 0, pkey))
    assert pkey[0] == 0xFFFF
    with refused(errno.EINVAL):
        a.qp().modify(State.INIT, pkey_index=count, port_num=1, access=0)


def test_the_largest_path_mtu(a, b):
    port = a.port()
    assert 128 << port.active_mtu == 128 << port.max_mtu == 4096
    assert carries_data(*connect(a, b, RC, Path(mtu=4096)))
