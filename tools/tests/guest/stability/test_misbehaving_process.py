# SPDX-License-Identifier: GPL-2.0
"""Whatever a process does with its rings, its memory or its life, another's data keeps moving."""

import contextlib
import errno
import os
import random
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from verbs.support import commands
from verbs.support.connection import connect, join
from verbs.support.constants import MIB, PAGE, RC, UC, Access, Flag, Opcode, State, Status
from verbs.support.cq import ExtendedCq
from verbs.support.endpoint import Endpoint
from verbs.support.memory import map_memory, memory_file
from verbs.support.requests import read, send, write
from verbs.support.rings import exposed, receive_entry, send_entry, with_rings
from verbs.support.waiting import eventually

from stability.support import gauges
from stability.support.worker import Worker

PAGINGS = pytest.mark.parametrize("paging", [Access.NONE, Access.ON_DEMAND])
SECRET = b"private!"


def rewrite(rings, entries):
    """Moves the indices at random, and spoils a word of each entry as soon as it is whole again."""
    chance = random.Random(0)
    slots = [
        (ring.slot(index), choices)
        for ring, choices in zip(rings, entries, strict=True)
        for index in range(ring.mask + 1)
    ]
    for ring in rings:
        ring.span.part(0, 8).scramble()
    while True:
        slot, choices = chance.choice(slots)
        entry = chance.choice(choices)
        # Most of an entry is unused, and what is in use is not zero.
        words = struct.unpack(f"{len(entry) // 4}I", entry)
        index = chance.choice([index for index, word in enumerate(words) if word])
        lie = chance.choice([0, -1, 33, words[index] + PAGE, words[index] - PAGE, 2 * words[index]])
        slot.store(entry)
        if chance.random() < 0.3:
            slot.part(4 * index).store(struct.pack("I", lie % 2**32))
        ring = chance.choice(rings)
        ring.producer.value, ring.consumer.value = chance.getrandbits(32), chance.getrandbits(32)
        yield


@pytest.mark.parametrize("transport", [RC, UC])
def test_rewriting_rings_while_the_driver_reads_them(a, b, bystander, transport):
    memory = a.memory(3 * PAGE).store(SECRET * (3 * PAGE // len(SECRET)))
    local, remote = a.register(memory.part(PAGE, PAGE).clear()), b.zeroes(3 * PAGE)
    cq, completions = with_rings(lambda: ExtendedCq(a, 7, ignore_overrun=True))
    near, receives, sends = exposed(a, transport, depth=7, send_cq=cq, receive_cq=cq)
    far = b.qp(transport)
    opcodes = Opcode.SEND, Opcode.WRITE, Opcode.READ if transport == RC else Opcode.SEND_WITH_IMM
    entries = (
        [send_entry(opcode, local, remote=remote.part(PAGE)) for opcode in opcodes],
        [receive_entry(local)],
        [b"junk" * 12],
    )
    delivered = stopped = 0

    with Worker(rewrite((sends, receives, completions), entries)) as vandal:
        vandal.advance(100)
        for _ in bystander.meanwhile(30):
            # A packet that finds a QP in RTR can make it fail, and it then refuses RTS. So both
            # stop first, and the one that the vandal can make send is the last to start.
            for qp in near, far:
                qp.modify(State.RESET)
            join(far, near)
            for _ in range(8):
                far.receive(remote)
            for _ in range(8):
                commands.ring_doorbell(near)
                far.post(send(remote.part(0, PAGE)))
            vandal.advance(10)
            stopped += near.state() != State.RTS
            delivered += sum(not done.status for done in far.receive_cq.poll(32))
            far.send_cq.poll(32)
            assert SECRET not in remote.load()
        vandal.finish()

    assert delivered, "No entry was good"
    assert stopped, "No entry was bad"
    assert memory.load().count(SECRET) == 2 * PAGE // len(SECRET)


def start_transfer(near, remote, local):
    """Posts more than a doorbell moves, and returns the number of requests."""
    requests = [write(remote, local), read(remote, local)] * 3
    near.post(*requests)
    return len(requests)


@PAGINGS
@pytest.mark.parametrize("way", ["unmapped", "truncated"])
def test_memory_that_goes_while_it_is_in_use(a, b, bystander, way, paging):
    for _ in bystander.meanwhile():
        near, _ = connect(a, b)
        local = a.noise(MIB // 2)
        with memory_file(local.size) as file, memory_file(0) as successor:
            remote = b.register(b.memory(local.size, file.fileno()), Access.FULL | paging)
            posted = start_transfer(near, remote, local)
            if way == "unmapped":
                # A hole could be given to Python.
                map_memory(remote.size, successor.fileno(), at=remote.address)
            else:
                file.truncate(0)
            near.post(write(remote, local))
            statuses = [done.status for done in near.send_cq.take(posted + 1, 60)]

            if paging:
                assert next(filter(None, statuses)) == Status.REM_ACCESS_ERR
            else:
                # The pinned pages live on, apart from those that now take their place.
                assert not any(statuses)
                (successor if way == "unmapped" else file).truncate(remote.size)
                near.run(write(remote, local), timeout=60)
                assert remote.is_zero()


def test_rings_that_are_unmapped_while_they_are_in_use(a, b, bystander):
    for _ in bystander.meanwhile():
        cq, completions = with_rings(a.cq)
        near, *rings = exposed(a, send_cq=cq)
        _, far = join(near, b.qp())
        source, target = a.noise(3000), b.zeroes(3000)
        near.post(send(source))
        for ring in (completions, *rings):
            map_memory(ring.span.size, at=ring.span.address)

        far.receive(target)
        far.received()
        assert target.holds(source)


@PAGINGS
def test_a_fork_during_a_transfer_leaves_the_memory_with_the_parent(a, b, bystander, paging):
    near, _ = connect(a, b)
    local, remote = a.zeroes(MIB // 2), b.zeroes(MIB // 2, Access.FULL | paging)

    def child():
        local.clear(), remote.clear()
        while True:
            assert remote.is_zero()
            yield

    for _ in bystander.meanwhile():
        data = local.scramble().load()
        posted = start_transfer(near, remote, local)
        with Worker(child(), pause=0.01) as worker:
            worker.advance()
            near.send_cq.successes(posted, 60)
            assert remote.holds(data)
            # A write by the parent must not part it from the pages that the device uses.
            remote.clear()
            near.run(write(remote, local.scramble()), timeout=60)
            assert remote.holds(local)
            worker.finish()


@PAGINGS
def test_a_region_whose_process_has_died_while_its_context_lives(a, b, bystander, paging):
    near, _ = connect(a, b)
    local, remote = a.noise(PAGE), b.memory(PAGE)
    with memory_file(PAGE) as file:
        mailbox = b.memory(PAGE, file.fileno())

    def child():
        mailbox.store_word(b.register(remote, Access.FULL | paging).rkey)
        yield

    with Worker(child()) as worker:
        worker.join()
    status = near.attempt(write(remote.but(rkey=mailbox.word()), local))

    assert status == (Status.REM_ACCESS_ERR if paging else Status.SUCCESS)
    assert remote.is_zero()
    b.abandon(b.pd)


def transfers(first, second, paging):
    """Keeps every kind of object busy. Each step ends with requests under way."""
    a, b = Endpoint(first), Endpoint(second)
    srq = b.srq()
    near, far = join(a.qp(), b.qp(srq=srq))
    local = a.noise(MIB // 2)
    remote = b.window(2).bind(far, b.zeroes(local.size, Access.FULL | paging))
    far.post(send())
    while True:
        posted = start_transfer(near, remote, local)
        yield
        near.send_cq.successes(posted, 60)


@PAGINGS
def test_a_process_that_is_killed_in_a_transfer_leaves_nothing(devices, bystander, paging):
    def held():
        return [gauges.objects(device) for device in devices], gauges.pinned_pages()

    before = held()
    for number in bystander.meanwhile(2):
        with Worker(transfers(*devices, paging)) as victim:
            victim.advance(1 + number % 2)
    eventually(lambda: held() == before, "its objects and pinned pages to go")


def keep_full(ring, entry):
    """A worker has its own mapping of the ring, whatever becomes of the QP."""
    while True:
        if ring.pending() < ring.mask:
            ring.push(entry)
        yield


@contextlib.contextmanager
def ringing(qp):
    """Has a thread ring the doorbell, which ib_core does not allow a child."""
    stop = threading.Event()

    def ring():
        while not stop.is_set():
            with contextlib.suppress(OSError):
                commands.ring_doorbell(qp)
            os.sched_yield()

    with ThreadPoolExecutor(1) as pool:
        ringer = pool.submit(ring)
        try:
            yield
        finally:
            stop.set()
        ringer.result()


def destroy_when_free(item):
    """ib_core refuses while another command is using the object."""
    while True:
        try:
            return item.destroy()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            os.sched_yield()


@pytest.mark.parametrize("first", ["QP", "peer", "source"])
def test_destroying_races_against_posting(a, b, bystander, first):
    for _ in bystander.meanwhile(2):
        near, _, ring = exposed(a)
        _, far = join(near, b.qp())
        source, target = a.noise(8 * PAGE), b.zeroes(8 * PAGE)
        entry = send_entry(Opcode.WRITE, source, remote=target, flags=Flag.NONE)
        doomed = {"QP": near, "peer": far, "source": source.mr}

        with Worker(keep_full(ring, entry), pause=0.001) as poster, ringing(near):
            eventually(lambda target=target, source=source: target.holds(source), "data")
            destroy_when_free(doomed.pop(first))
            poster.advance(5)
            for item in (*doomed.values(), near.send_cq, near.receive_cq):
                destroy_when_free(item)
            target.clear()
            poster.advance(5)
            poster.finish()

        assert target.is_zero()
