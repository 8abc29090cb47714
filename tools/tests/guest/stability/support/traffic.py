# SPDX-License-Identifier: GPL-2.0
"""Endless traffic for workers. Each step moves fresh data and compares every byte of it."""

import io
import mmap
import os
import random
from itertools import count

from verbs.support.connection import PATIENT, connect
from verbs.support.constants import PAGE, RC, UD, Access
from verbs.support.endpoint import Endpoint
from verbs.support.memory import noise
from verbs.support.requests import fetch_add, read, send, write

from stability.support.worker import PATIENCE, WrongDataError


def _verify(correct, what):
    if not correct:
        raise WrongDataError(what)


def reliable(first, second, *, largest=200_000, path=PATIENT, paging=Access.NONE, seed=0):
    """A WRITE, a READ, an atomic and a SEND on an RC connection between two devices."""
    a, b, chance = Endpoint(first), Endpoint(second), random.Random(seed)
    near, far = connect(a, b, RC, path)
    source, echo, before = a.zeroes(largest), a.zeroes(largest), a.zeroes(8)
    target, inbox, counter = (
        b.zeroes(size, Access.FULL | paging) for size in (largest, largest, 8)
    )
    for step in count():
        size = chance.randint(1, chance.choice([100, largest, largest]))
        data = noise(size)
        message = source.part(0, size).store(data)
        far.receive(inbox)
        near.run(
            write(target, message),
            read(target, echo.part(0, size)),
            fetch_add(counter, before, 1),
            send(message),
            timeout=PATIENCE,
        )
        _verify(far.received().size == size, f"The length of SEND {step}")
        for name, span in ("WRITE", target), ("READ", echo), ("SEND", inbox):
            _verify(span.part(0, size).holds(data), f"The {size} bytes of {name} {step}")
        _verify((before.word(), counter.word()) == (step, step + 1), f"Atomic {step}")
        yield


def unreliable(first, second, transport, *, path=PATIENT):
    """SENDs on UC or UD. Any may be lost, and a step is one that has arrived."""
    a, b = Endpoint(first), Endpoint(second)
    near, far = connect(a, b, transport, path)
    size, header = path.mtu * (1 if transport == UD else 5), transport.header
    source, slots = a.zeroes(size), b.zeroes(16 * (header + size)).split(header + size)
    for index, slot in enumerate(slots):
        far.receive(slot, id=index)

    def contents(number):
        return random.Random(number).randbytes(size - number % 100)

    for number in count():
        data = contents(number)
        near.run(send(source.part(0, len(data)).store(data), imm=number), timeout=PATIENCE)
        for done in far.receive_cq.poll(len(slots)):
            assert not done.status, done
            arrived = slots[done.id].part(header, done.size - header)
            _verify(arrived.holds(contents(done.value)), f"{transport.name} message {done.value}")
            far.receive(slots[done.id], id=done.id)
            yield


def storage(disk, *, seed=0):
    """A write to a block device and a read of the same blocks, past the page cache."""
    chance = random.Random(seed)
    written, found = (memoryview(mmap.mmap(-1, 64 * PAGE)) for _ in range(2))
    with io.FileIO(os.open(disk, os.O_RDWR | os.O_DIRECT), "r+") as file:
        while True:
            size, offset = chance.randint(1, 64) * PAGE, chance.randrange(1024) * PAGE
            written[:size] = data = noise(size)
            assert os.pwrite(file.fileno(), written[:size], offset) == size
            assert os.preadv(file.fileno(), [found[:size]], offset) == size
            _verify(bytes(found[:size]) == data, f"The {size} bytes at {offset} of {disk}")
            yield
