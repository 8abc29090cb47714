# SPDX-License-Identifier: GPL-2.0
"""Messages of 2 GiB, in little memory."""

import os

import pytest

from verbs.support.connection import Path, connect
from verbs.support.constants import HUGE_PAGE, RC, Status
from verbs.support.memory import Span, map_memory, memory_file
from verbs.support.requests import read, send, write

LARGEST = 1 << 31
MAP_NORESERVE = 0x4000


def tiled(endpoint):
    """2 GiB in which the first and last huge pages stand alone, and all others are the same one."""
    room = endpoint.memory(LARGEST + HUGE_PAGE, flags=MAP_NORESERVE)
    span = room.part(-room.address % HUGE_PAGE, LARGEST)
    tiles = span.split(HUGE_PAGE)
    with memory_file(3 * HUGE_PAGE, os.MFD_HUGETLB) as file:
        for tile, page in zip(tiles, [0, *[1] * (len(tiles) - 2), 2], strict=True):
            map_memory(HUGE_PAGE, file.fileno(), offset=page * HUGE_PAGE, at=tile.address)
    return endpoint.register(span), [tiles[0], tiles[1], tiles[-1]]


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("huge_pages")
def test_a_message_of_2_gib(a, b):
    near, far = connect(a, b, RC, Path(mtu=4096, timeout=20))
    (source, source_pages), (target, target_pages) = tiled(a), tiled(b)
    for page in source_pages:
        page.scramble()
    far.receive()

    near.run(write(target, source, imm=1), timeout=550)

    assert a.port().max_msg_sz == far.received().size == LARGEST
    assert all(map(Span.holds, source_pages, target_pages))


@pytest.mark.usefixtures("huge_pages")
def test_a_longer_message_is_refused(a, b):
    huge, _ = tiled(a)
    remote = b.zeroes(4096)
    # The lengths of the second pair add up to zero in 32 bits.
    for spans in ((huge, huge.part(0, 1)), (huge, huge)):
        for request in (send(*spans), write(remote, *spans), read(remote, *spans)):
            near, far = connect(a, b, sges=2)
            far.receive(remote)
            assert near.attempt(request) == Status.LOC_LEN_ERR
            assert far.receive_cq.poll() == []
