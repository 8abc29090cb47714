# SPDX-License-Identifier: GPL-2.0
"""FLUSH and ATOMIC_WRITE."""

import errno

import pytest

from verbs.support.connection import Path, connect
from verbs.support.constants import RC, Access, Done, Status
from verbs.support.libibverbs import refused
from verbs.support.requests import atomic_write, flush, write

GLOBAL, PERSISTENT = 1, 2
RANGE, REGION = 0, 1
FLUSHABLE = Access.FULL | Access.FLUSH_GLOBAL


@pytest.fixture
def near(a, b):
    path = Path(access=Access.REMOTE | Access.FLUSH_GLOBAL | Access.FLUSH_PERSISTENT)
    return connect(a, b, RC, path, extended=True)[0]


@pytest.mark.parametrize("level", [RANGE, REGION])
def test_a_write_is_visible_once_its_flush_has_completed(a, b, near, level):
    source, target = a.noise(9000), b.zeroes(9000, FLUSHABLE)
    near.post(write(target, source, flags=0), flush(target, GLOBAL, level))
    assert near.send_cq.successes(1)[0].opcode == Done.FLUSH
    assert target.holds(source)


@pytest.mark.parametrize(
    ("access", "placement", "offset"),
    [(Access.FULL, GLOBAL, 0), (FLUSHABLE, PERSISTENT, 0), (FLUSHABLE, GLOBAL, 1)],
    ids=["no right", "persistent", "beyond the region"],
)
def test_a_flush_that_is_not_allowed(b, near, access, placement, offset):
    target = b.zeroes(64, access).part(offset, 64)
    assert near.attempt(flush(target, placement, RANGE)) == Status.REM_ACCESS_ERR


def test_persistence_is_not_promised(b):
    with refused(errno.EOPNOTSUPP):
        b.zeroes(64, Access.FULL | Access.FLUSH_PERSISTENT)


def test_an_atomic_write_needs_an_aligned_word(b, near):
    target = b.zeroes(16)
    assert near.run(atomic_write(target, 0x0102030405060708)).opcode == Done.ATOMIC_WRITE
    assert near.attempt(atomic_write(target.part(4), 1)) == Status.REM_INV_REQ_ERR
    assert target.holds(bytes(range(8, 0, -1)) + bytes(8))
