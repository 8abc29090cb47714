# SPDX-License-Identifier: GPL-2.0
"""librxedv's functions, and the ioctl methods below them."""

import ctypes
import errno
import os
from contextlib import contextmanager
from ctypes import addressof, c_size_t, create_string_buffer

import pytest

from harness.lab.tracing import traced
from verbs.support import libibverbs as c
from verbs.support import librxedv as dv
from verbs.support.commands import invoke
from verbs.support.connection import Path, carries_data, connect, join
from verbs.support.constants import RC, State, Status
from verbs.support.libibverbs import refused
from verbs.support.librxedv import Place
from verbs.support.objects import Pd
from verbs.support.requests import send

pytestmark = [pytest.mark.guest(cpus=2), pytest.mark.usefixtures("quiet_kernel")]

CPUS = {0, 1}
DEFAULTS = CPUS, Place.EXPRESS, Place.NONE
EIGHT_BYTES = 2
OBJECT_PD = 1
QUERY, SET_ENGINES, SET_PLACEMENT = HANDLE, REQUEST, RESPONSE = range(0x1000, 0x1003)


@contextmanager
def on_cpu(cpu):
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


def test_the_attributes_are_the_standard_ones_with_pci_atomics(a):
    plain = create_string_buffer(dv.DEVICE_BYTES)
    c.check(a.extension.query_device_ex(a.pointer, None, plain, dv.DEVICE_BYTES))
    ours, masks = dv.query_device(a)
    assert masks == (EIGHT_BYTES, 0, EIGHT_BYTES)
    assert sum(one != other for one, other in zip(ours, plain.raw, strict=True)) == 2


def test_a_program_that_sets_nothing(a):
    assert (dv.engine_count(a), dv.engines(a)) == (len(CPUS), CPUS)
    assert dv.settings(a.pd) == DEFAULTS
    assert dv.placement(a.qp()) == (-1, Place.EXPRESS, 0, Place.NONE, 0)


def test_settings_reach_only_later_qps_of_their_pd(a):
    earlier, other = a.qp(), Pd(a)
    dv.configure(a.pd, engines={1}, sq=Place.ENABLE | Place.REQUIRE, rq=Place.ENABLE)
    assert dv.settings(a.pd) == ({1}, Place.ENABLE | Place.REQUIRE, Place.ENABLE)
    assert dv.placement(a.qp()) == (1, Place.ENABLE | Place.REQUIRE, 0, Place.ENABLE, 0)
    assert dv.settings(other) == DEFAULTS
    assert dv.placement(earlier) == dv.placement(a.qp(pd=other)) == (-1, Place.EXPRESS, 0, 0, 0)


def test_qps_take_the_engines_of_the_mask_in_turn(a):
    dv.configure(a.pd, engines=CPUS)
    assert [dv.placement(a.qp()).engine for _ in range(4)] == [0, 1, 0, 1]


@pytest.mark.parametrize("cpu", sorted(CPUS))
def test_without_a_mask_a_placed_qp_gets_its_creators_engine(a, cpu):
    dv.configure(a.pd, rq=Place.ENABLE)
    with on_cpu(cpu):
        assert dv.placement(a.qp()).engine == cpu


def test_a_receive_queue_has_no_doorbell(a):
    dv.configure(a.pd, rq=Place.EXPRESS)
    assert dv.placement(a.qp()).rq_flags == Place.NONE
    dv.configure(a.pd, rq=Place.EXPRESS | Place.REQUIRE)
    with refused(errno.EOPNOTSUPP):
        a.qp()
    assert dv.placement(a.qp(srq=a.srq()))[3:] == (Place.NONE, -1)


def test_rdma_resource_shows_the_same(a, b):
    dv.configure(a.pd, engines={1}, sq=Place.ENABLE | Place.EXPRESS, rq=Place.EXPRESS)
    near, _ = connect(a, b)
    wanted = {"engine": "1", "sq_placement": "enable,express", "rq_placement": "none"}
    assert (wanted | {"sq_node": "0", "rq_node": "0"}).items() <= near.shown().items()


def test_data_moves_without_the_express_doorbell(a, b):
    for endpoint in (a, b):
        dv.configure(endpoint.pd, sq=Place.NONE)
    near, far = connect(a, b)
    assert carries_data(near, far)
    assert carries_data(far, near)


@pytest.mark.parametrize("engine", sorted(CPUS))
def test_resending_happens_on_the_engine(a, b, engine):
    dv.configure(a.pd, engines={engine})
    near, far = join(a.qp(), b.qp(), Path(timeout=12, retries=3))
    far.modify(State.RESET)
    with on_cpu(1 - engine), traced("rxe:rxe_tx") as events:
        assert near.attempt(send()) == Status.RETRY_EXC_ERR
    first, *copies = (event.cpu for event in events)
    assert (first, set(copies)) == (1 - engine, {engine})
    assert len(copies) >= 3


@pytest.mark.parametrize(
    "setting",
    [
        *({"engines": cpus} for cpus in (set(), {2}, {0, 64}, {1, 1023})),
        *({queue: flags} for queue in ("sq", "rq") for flags in (8, 1 << 31 | Place.ENABLE)),
    ],
    ids=str,
)
def test_a_bad_setting_changes_nothing(a, setting):
    dv.configure(a.pd, engines={1}, rq=Place.REQUIRE)
    with refused(errno.EINVAL):
        dv.configure(a.pd, **setting)
    assert dv.settings(a.pd) == ({1}, Place.EXPRESS, Place.REQUIRE)


def test_a_handle_that_is_not_this_contexts(a, b):
    qp, others = a.qp(RC), [Pd(b) for _ in range(20)]
    pd_view, qp_view = c.Pd.from_address(a.pd.pointer), c.Qp.from_address(qp.pointer)
    try:
        for pd_view.handle, qp_view.handle, error in (
            (others[-1].handle, others[-1].handle, errno.ENOENT),
            (2**32 - 1, 2**32 - 1, errno.ENOENT),
            (qp.handle, a.pd.handle, errno.EINVAL),
        ):
            for attempt in (
                lambda: dv.configure(a.pd, engines={1}),
                lambda: dv.configure(a.pd, sq=Place.ENABLE),
                lambda: dv.settings(a.pd),
                lambda: dv.placement(qp),
            ):
                with refused(error):
                    attempt()
    finally:
        pd_view.handle, qp_view.handle = a.pd.handle, qp.handle
    assert dv.settings(a.pd) == dv.settings(others[-1]) == DEFAULTS


def test_null_pointers(a):
    room, size = create_string_buffer(dv.DEVICE_BYTES), c_size_t(dv.DEVICE_BYTES)
    for name, item, before, after in (
        ("_rxedv_query_device_ex", a, [None], [size]),
        ("rxedv_ctx_get_engine_count", a, [], []),
        ("rxedv_ctx_get_engine_mask", a, [], []),
        ("rxedv_pd_get_engine_mask", a.pd, [], []),
        ("rxedv_pd_set_engine_mask", a.pd, [], []),
        ("rxedv_pd_get_sq_placement", a.pd, [], []),
        ("rxedv_pd_get_rq_placement", a.pd, [], []),
        ("_rxedv_query_qp", a.qp(), [], [size]),
    ):
        for pointer, place in ((None, room), (item.pointer, None)):
            with refused(errno.EINVAL):
                dv.call(name, pointer, *before, place, *after)
    for queue in ("sq", "rq"):
        with refused(errno.EINVAL):
            dv.call(f"rxedv_pd_set_{queue}_placement", None, 0)
    assert not any(room.raw)
    assert dv.settings(a.pd) == DEFAULTS


def on_pd(pd, method, role, buffer):
    size = ctypes.sizeof(buffer)
    inline = role == REQUEST and size <= 8
    value = int.from_bytes(buffer.raw, "little") if inline else addressof(buffer)
    invoke(pd.endpoint, OBJECT_PD, method, {HANDLE: (0, pd.handle), role: (size, value)})


def exactly(data):
    return create_string_buffer(data, len(data))


def test_structures_of_other_versions(a):
    on_pd(a.pd, SET_ENGINES, REQUEST, exactly(b"\2"))
    assert dv.settings(a.pd)[0] == {1}
    on_pd(a.pd, SET_ENGINES, REQUEST, exactly(dv.mask({0}) + bytes(8)))
    with refused(errno.EOPNOTSUPP):
        on_pd(a.pd, SET_ENGINES, REQUEST, exactly(dv.mask({1}) + b"\1"))
    with refused(errno.EINVAL):
        on_pd(a.pd, SET_PLACEMENT, REQUEST, exactly(b"\2"))

    whole = dv.mask({0}) + bytes([Place.EXPRESS]) + bytes(7)
    for size in (16, len(whole), 200):
        response = exactly(b"\xff" * size)
        on_pd(a.pd, QUERY, RESPONSE, response)
        assert response.raw == whole.ljust(size, b"\0")[:size]
