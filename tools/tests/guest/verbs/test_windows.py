# SPDX-License-Identifier: GPL-2.0
"""Memory windows, and the invalidation of keys."""

import errno

import pytest

from verbs.support.connection import connect
from verbs.support.constants import PAGE, Access, Status, With
from verbs.support.libibverbs import refused
from verbs.support.objects import Pd
from verbs.support.requests import bind, fetch_add, invalidate, read, send, write

pytestmark = pytest.mark.usefixtures("quiet_kernel")

KINDS = pytest.mark.parametrize("kind", [1, 2])
#: Only a window makes such a region reachable.
PRIVATE = Access.LOCAL_WRITE | Access.MW_BIND


@KINDS
def test_a_window_opens_its_range_and_no_more(a, b, kind):
    near, far = connect(a, b)
    region, source = b.zeroes(3 * PAGE, PRIVATE), a.noise(PAGE)
    view = b.window(kind).bind(far, region.part(PAGE, PAGE))

    near.run(write(view, source), fetch_add(view, a.zeroes(8), 0))
    assert near.attempt(write(view.part(1), source)) == Status.REM_ACCESS_ERR

    assert region.holds(bytes(PAGE) + source.load() + bytes(PAGE))


@KINDS
def test_a_window_has_only_its_own_rights(a, b, kind):
    near, far = connect(a, b)
    view, local = b.window(kind).bind(far, b.noise(64), Access.REMOTE_READ), a.zeroes(64)
    near.run(read(view, local))
    assert local.holds(view)
    assert near.attempt(write(view, local)) == Status.REM_ACCESS_ERR


@pytest.mark.parametrize(("kind", "status"), [(1, Status.SUCCESS), (2, Status.REM_ACCESS_ERR)])
def test_type_2_belongs_to_the_qp_that_bound_it(a, b, kind, status):
    (_, binder), (other, _) = connect(a, b), connect(a, b)
    view = b.window(kind).bind(binder, b.zeroes(64))
    assert other.attempt(write(view, a.noise(64))) == status


def test_only_the_qp_that_bound_type_2_can_invalidate_it(a, b):
    (near, binder), (_, other) = connect(a, b), connect(a, b)
    view = b.window(2).bind(binder, b.zeroes(64))
    assert other.attempt(invalidate(view.rkey)) == Status.MW_BIND_ERR
    near.run(write(view, a.noise(64)))


def test_type_2_keeps_its_first_key_if_it_is_bound_with_a_byte_of_zero(a, b):
    """Two windows, since a random byte is zero now and then."""
    near, far = connect(a, b)
    for window in b.window(2), b.window(2):
        view, source = b.zeroes(64, PRIVATE).but(rkey=window.rkey), a.noise(64)
        assert connect(a, b)[0].attempt(write(view, source)) == Status.REM_ACCESS_ERR
        far.run(bind(window, 0, view))
        near.run(write(view, source))
        assert view.holds(source)


def test_a_zero_based_window(a, b):
    near, far = connect(a, b)
    region, source = b.zeroes(128), a.noise(8)
    view = b.window(2).bind(far, region.part(64), Access.REMOTE_WRITE | Access.ZERO_BASED)
    near.run(write(view.but(shift=8 - view.address), source))
    assert region.part(72, 8).holds(source)


def test_binding_type_1_again_ends_the_old_key(a, b):
    near, far = connect(a, b)
    window, source = b.window(1), a.noise(64)
    old, new = (window.bind(far, b.zeroes(64)) for _ in range(2))
    near.run(write(new, source))
    assert near.attempt(write(old, source)) == Status.REM_ACCESS_ERR
    assert (old.is_zero(), new.holds(source)) == (True, True)


@pytest.mark.parametrize("side", ["local", "remote"])
def test_invalidation_ends_a_key_and_frees_its_window(a, b, side):
    near, far = connect(a, b)
    window, region = b.window(2), b.zeroes(64)
    old = window.bind(far, region)
    if side == "local":
        far.run(invalidate(old.rkey))
    else:
        far.receive()
        near.run(send(invalidate=old.rkey))
        got = far.received()
        assert (got.flags, got.value) == (With.INV, old.rkey)

    near.run(read(window.bind(far, region), a.zeroes(64)))
    assert near.attempt(write(old, a.noise(64))) == Status.REM_ACCESS_ERR
    assert region.is_zero()


def test_only_a_type_2_window_can_be_invalidated(a, b):
    for make in (lambda _: b.zeroes(8), lambda far: b.window(1).bind(far, b.zeroes(8))):
        near, far = connect(a, b)
        span = make(far)
        far.receive()
        assert near.attempt(send(invalidate=span.rkey)) == Status.REM_ACCESS_ERR
        connect(a, b)[0].run(write(span, a.noise(8)))


BAD_BINDS = {
    "no right to bind": lambda b: b.zeroes(64, Access.FULL & ~Access.MW_BIND),
    "read-only region": lambda b: b.zeroes(64, Access.MW_BIND),
    "beyond the region": lambda b: b.zeroes(64).part(1, 64),
    "other PD": lambda b: b.zeroes(64, pd=Pd(b)),
}


@pytest.mark.parametrize("fault", BAD_BINDS)
def test_a_bad_bind(a, b, fault):
    _, far = connect(a, b)
    b.window(2).post_bind(far, BAD_BINDS[fault](b))
    assert far.send_cq.next().status == Status.MW_BIND_ERR


def test_the_key_of_a_window_is_no_local_key(a, b):
    _, far = connect(a, b)
    view = b.window(1).bind(far, b.noise(8))
    assert far.attempt(write(a.zeroes(8), view.but(lkey=view.rkey))) == Status.LOC_PROT_ERR


@KINDS
def test_a_region_stays_while_a_window_is_bound(a, b, kind):
    near, far = connect(a, b)
    window, region = b.window(kind), b.zeroes(64)
    view = window.bind(far, region)
    with refused(errno.EBUSY):
        region.mr.destroy()
    near.run(write(view, a.noise(64)))

    window.destroy()
    region.mr.destroy()
    assert near.attempt(write(view, a.noise(64))) == Status.REM_ACCESS_ERR
