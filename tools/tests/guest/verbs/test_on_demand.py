# SPDX-License-Identifier: GPL-2.0
"""Memory that is registered without being pinned."""

import ctypes
import errno
import mmap
import os
import time

import pytest

from harness.lab.tracing import traced
from verbs.support import commands
from verbs.support.connection import connect
from verbs.support.constants import HUGE_PAGE, MIB, PAGE, RC, UC, UD, Access, Status
from verbs.support.libibverbs import check, refused
from verbs.support.memory import Span, libc, map_memory, memory_file
from verbs.support.requests import atomic_write, fetch_add, read, send, write

pytestmark = pytest.mark.usefixtures("quiet_kernel")

PAGED = Access.FULL | Access.ON_DEMAND
PREFETCH, PREFETCH_WRITE, PREFETCH_NO_FAULT = range(3)
WAIT = 1
MADV_PAGEOUT = 21


def resident(span):
    """How many of its pages are in memory."""
    pages = ctypes.create_string_buffer(span.size // PAGE)
    check(libc.mincore(ctypes.c_void_p(span.address), ctypes.c_size_t(span.size), pages))
    return sum(page & 1 for page in pages.raw)


def advise(span, advice):
    check(libc.madvise(span.address, span.size, advice))


def discard(span):
    advise(span, mmap.MADV_DONTNEED)


def runs_of_the_odp_worker(work):
    with traced("workqueue:workqueue_queue_work") as events:
        work()
    return sum(event.fields["workqueue"] == "rxe_pager" for event in events)


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_only_the_pages_in_use_are_faulted_in(a, b, transport):
    near, far = connect(a, b, transport)
    source, target = a.noise(1000, PAGED), b.zeroes(64 * PAGE, PAGED)
    assert resident(target) == 0

    far.receive(target.part(PAGE - 500, PAGE))
    near.run(send(source))
    far.received()

    assert resident(target) == 2
    assert target.part(PAGE - 500 + transport.header, 1000).holds(source)


def test_remote_operations(a, b):
    near, _ = connect(a, b, extended=True)
    source, copy, target = a.noise(20000, PAGED), a.zeroes(20000, PAGED), b.zeroes(20000, PAGED)
    word, result = b.zeroes(8, PAGED), a.zeroes(8, PAGED)
    near.run(write(target, source), read(target, copy))
    near.run(atomic_write(word, 40), fetch_add(word, result, 2))
    assert copy.holds(source)
    assert (result.word(), word.word()) == (40, 42)


def test_an_implicit_region_covers_what_is_mapped_later(a, b):
    near, _ = connect(a, b)
    everything = b.register(Span(0, 2**64 - 1), PAGED)
    target, source = b.memory(3 * PAGE).but(rkey=everything.rkey), a.noise(3 * PAGE)
    near.run(write(target, source))
    assert target.holds(source)
    assert near.attempt(read(target.but(address=2**63), source)) == Status.REM_ACCESS_ERR


@pytest.mark.usefixtures("huge_pages")
def test_huge_pages(a, b):
    near, _ = connect(a, b)
    with memory_file(2 * HUGE_PAGE, os.MFD_HUGETLB) as file:
        region = b.register(b.memory(2 * HUGE_PAGE, file.fileno()), PAGED | Access.HUGETLB)
    target, source = region.part(HUGE_PAGE - 5000, 10000), a.noise(10000)
    near.run(write(target, source))
    assert target.holds(source)


def test_traffic_follows_the_pages_as_they_are_replaced(a, b):
    near, _ = connect(a, b)
    source, target = a.noise(MIB // 4), b.zeroes(MIB // 4, PAGED)
    for round in range(8):
        near.post(*[write(target, source)] * 2)
        if round % 2:
            map_memory(target.size, at=target.address)
        else:
            discard(target)
        near.send_cq.successes(2)
        near.run(write(target, source.scramble()))
        assert target.holds(source)


def test_pages_that_have_been_used_need_no_worker(a, b):
    near, far = connect(a, b)
    here, there = a.noise(MIB // 2, PAGED), b.zeroes(MIB // 2, PAGED)

    def traffic():
        far.receive(there)
        near.run(
            write(there, here), read(there, here), send(here), fetch_add(there, here.part(0, 8), 0)
        )
        far.received()

    assert runs_of_the_odp_worker(traffic) > 0
    here.scramble()
    assert runs_of_the_odp_worker(traffic) == 0
    assert there.holds(here)
    discard(there.part(PAGE, PAGE))
    assert runs_of_the_odp_worker(traffic) > 0
    assert there.holds(here)


@pytest.mark.parametrize("advice", [PREFETCH_WRITE, PREFETCH, PREFETCH_NO_FAULT])
def test_pages_that_have_been_prefetched_need_no_worker(a, b, advice):
    near, _ = connect(a, b)
    # The last page is alone in its batch of translations.
    region, copy = b.noise(130 * PAGE, PAGED).part(PAGE - 1, 128 * PAGE), a.zeroes(128 * PAGE)
    commands.advise(b.pd, advice, WAIT, region)
    assert runs_of_the_odp_worker(lambda: near.run(read(region, copy))) == 0
    assert copy.holds(region)


def test_a_page_that_was_only_read_is_not_written_in_place(a, b):
    """Reading maps the zero page, which all processes share."""
    near, _ = connect(a, b)
    target, source = b.zeroes(2 * PAGE, PAGED), a.noise(PAGE)
    near.run(read(target, a.zeroes(2 * PAGE)), write(target.part(0, PAGE), source))
    assert target.holds(source.load() + bytes(PAGE))


def test_a_child_keeps_what_it_had_at_the_fork(a, b):
    near, _ = connect(a, b)
    target, source = b.zeroes(4 * PAGE, PAGED), a.noise(4 * PAGE)
    near.run(write(target, source))
    before, (wait, go) = source.load(), os.pipe()
    if not (child := os.fork()):
        os.close(go)
        os.read(wait, 1)
        os._exit(0 if target.holds(before) else 1)
    try:
        near.run(write(target, source.scramble()))
    finally:
        os.close(go)
        os.close(wait)
        status = os.waitpid(child, 0)[1]
    assert status == 0
    assert target.holds(source)


def test_reclaim_keeps_what_was_written_to_a_freed_page(a, b):
    """MADV_FREE lets reclaim discard a page, unless that is written again."""
    near, _ = connect(a, b)
    target, source = b.zeroes(4 * PAGE, PAGED), a.noise(4 * PAGE)
    near.run(write(target, source))
    advise(target, mmap.MADV_FREE)
    near.run(write(target, source.scramble()))
    advise(target, MADV_PAGEOUT)
    assert target.holds(source)


def test_a_truncated_file_is_out_of_reach(a, b):
    near, _ = connect(a, b)
    with memory_file(2 * PAGE) as file:
        target = b.register(b.memory(2 * PAGE, file.fileno()), PAGED)
        near.run(write(target, a.noise(2 * PAGE)))
        file.truncate(PAGE)
    assert near.attempt(write(target, a.noise(2 * PAGE))) == Status.REM_ACCESS_ERR


def test_no_copy_reaches_a_page_after_it_was_unmapped(a, b):
    near, _ = connect(a, b)
    sources, target = [a.noise(MIB), a.noise(MIB)], b.zeroes(MIB, PAGED)
    with memory_file(MIB) as file:
        witness = b.memory(MIB, file.fileno())
        for round in range(6):
            map_memory(MIB, file.fileno(), at=target.address)
            near.post(*(write(target, source) for source in sources * 3))
            time.sleep(0.01 * round)
            map_memory(MIB, at=target.address)
            left = witness.load()
            near.send_cq.successes(6)
            assert witness.holds(left)


@pytest.mark.parametrize("rights", [0, mmap.PROT_READ], ids=["none", "read-only"])
def test_the_rights_of_the_mapping_hold(a, b, rights):
    near, _ = connect(a, b)
    target = b.zeroes(PAGE, PAGED)
    near.run(write(target, a.zeroes(PAGE)))
    check(libc.mprotect(target.address, PAGE, rights))
    assert near.attempt(write(target, a.noise(PAGE))) == Status.REM_ACCESS_ERR


@pytest.mark.parametrize(
    ("advice", "pages"), [(PREFETCH, 8), (PREFETCH_WRITE, 8), (PREFETCH_NO_FAULT, 0)]
)
def test_prefetch(b, advice, pages):
    region = b.zeroes(64 * PAGE, PAGED)
    commands.advise(b.pd, advice, WAIT, region.part(0, 3 * PAGE), region.part(9 * PAGE, 5 * PAGE))
    assert resident(region) == pages


def test_a_bad_prefetch(b):
    region = b.zeroes(PAGE, Access.ON_DEMAND)
    for error, advice, span in (
        (errno.ENOENT, PREFETCH, region.but(lkey=region.lkey ^ 1)),
        (errno.EFAULT, PREFETCH, region.part(1, PAGE)),
        (errno.EPERM, PREFETCH_WRITE, region),
        (errno.EINVAL, PREFETCH, b.zeroes(PAGE)),
    ):
        with refused(error):
            commands.advise(b.pd, advice, WAIT, span)
