# SPDX-License-Identifier: GPL-2.0
"""A verb that is given a bad argument fails with its errno, and changes nothing."""

import errno
import mmap

import pytest

from verbs.support.connection import carries_data, connect, join, steps_to
from verbs.support.constants import PAGE, RC, Access, State
from verbs.support.cq import Channel
from verbs.support.libibverbs import check, refused
from verbs.support.memory import libc
from verbs.support.objects import Pd

pytestmark = pytest.mark.usefixtures("quiet_kernel")

RAW_PACKET = 8


def test_cq(a):
    for size in (0, -1):
        with refused(errno.EINVAL):
            a.cq(size)
    with refused(errno.EINVAL):
        a.cq(vector=a.context.num_comp_vectors)
    with refused(errno.EINVAL):
        a.cq().resize(0)


def test_qp_type(a):
    with refused(errno.EOPNOTSUPP):
        a.qp(RAW_PACKET)


def test_srq(a):
    with refused(errno.EINVAL):
        a.srq(0)
    srq = a.srq()
    with refused(errno.EINVAL):
        srq.arm(srq.granted.max_wr + 1)
    with refused(errno.EINVAL):
        srq.resize(a.limits.max_srq_wr + 1)
    assert (srq.query().max_wr, srq.query().srq_limit) == (srq.granted.max_wr, 0)


def test_port(a):
    with refused(errno.EINVAL):
        a.port(2)


def test_address_handle(a, b):
    for attributes in ({"port_num": 2}, {"is_global": 0}):
        with refused(errno.EINVAL):
            a.ah(b.node.ipv4, **attributes)
    with refused(errno.ENODATA, errno.EINVAL):
        a.ah(b.node.ipv4, sgid_index=200)


def test_memory_region(a):
    good, read_only, hole = a.memory(3 * PAGE).split(PAGE)
    check(libc.mprotect(read_only.address, PAGE, mmap.PROT_READ))
    check(libc.mprotect(hole.address, PAGE, 0))

    for access in (Access.REMOTE_WRITE, Access.REMOTE_ATOMIC, 1 << 15):
        with refused(errno.EINVAL):
            a.register(good, access)
    with refused(errno.EINVAL):
        a.register(good.but(size=2**64 - PAGE))
    with refused(errno.EFAULT):
        a.register(read_only, Access.LOCAL_WRITE)
    with refused(errno.EFAULT):
        a.register(good.but(address=PAGE), Access.NONE)
    assert a.register(read_only, Access.REMOTE_READ).rkey


def test_qp_attributes(a, b):
    near, far = a.qp(), b.qp()
    bad = {
        State.INIT: [{"port_num": 2}, {"pkey_index": 500}, {"qkey": 1}],
        State.RTR: [{"path_mtu": 0}, {"path_mtu": 6}, {"dest_qp_num": 1 << 24}, {"sq_psn": 1}],
        State.RTS: [{"timeout": 32}, {"path_mtu": 1}],
    }
    for state, attributes in steps_to(near, far).items():
        before = near.state()
        incomplete = dict(list(attributes.items())[1:])
        for attempt in (incomplete, *(attributes | change for change in bad[state])):
            with refused(errno.EINVAL):
                near.modify(state, **attempt)
            assert near.state() == before
        near.modify(state, **attributes)

    for state, attributes in steps_to(far, near).items():
        far.modify(state, **attributes)
    assert carries_data(near, far)


@pytest.mark.parametrize(
    ("state", "change"),
    [(State.RTR, "min_rnr_timer"), (State.RTS, "retry_cnt"), (State.RTS, "rnr_retry")],
)
def test_a_value_too_wide_for_its_field(a, b, state, change):
    near = a.qp()
    for step, attributes in steps_to(near, b.qp()).items():
        if step == state:
            with refused(errno.EINVAL):
                near.modify(step, **attributes | {change: 32})
        near.modify(step, **attributes)


def test_a_refused_modification_applies_none_of_its_attributes(a, b):
    near, _ = connect(a, b)
    before = near.query().min_rnr_timer
    with refused(errno.EINVAL):
        near.modify(State.RTS, min_rnr_timer=before + 1, cur_state=State.SQD)
    assert near.query().min_rnr_timer == before


def test_objects_in_use_cannot_be_destroyed(a, b):
    pd, channel, srq = Pd(a), Channel(a), a.srq()
    cq = a.cq(channel=channel)
    a.qp(RC, pd, srq=srq)
    near, far = join(a.qp(send_cq=cq), b.qp())
    for used in (pd, channel, srq, cq):
        with refused(errno.EBUSY):
            used.destroy()
    assert carries_data(near, far)
