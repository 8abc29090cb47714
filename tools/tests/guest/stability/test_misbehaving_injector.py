# SPDX-License-Identifier: GPL-2.0
"""Whatever a process asks of the methods for faults, another's data keeps moving."""

import contextlib
import ctypes
import errno
import os
import random
import struct
from collections import Counter

from faults.support import NOBODY
from verbs.support import commands
from verbs.support import librxedv as dv
from verbs.support.connection import Path, connect, join
from verbs.support.constants import RC, UC, UD, State
from verbs.support.endpoint import Endpoint
from verbs.support.requests import read, send, write
from verbs.support.waiting import eventually

from stability.support import gauges
from stability.support.worker import Worker

DEVICE, REQUEST, RESPONSE = 0, 0x1001, 0x1002
INJECT, CLEAR, NEXT_RULE, NEXT_FAILURE = METHODS = range(0x1001, 0x1005)
FAULTS = """
    drop=20%,both duplicate=50%,both corrupt=20%,both reorder=30%,both delay=3ms,both delay=10s,5%
    rnr=50% remote-access=9th invalid-request=9th remote-operation=9th qp-fatal qp-fatal=9th
    cq-overrun=9th late-fetch late-fetch=10s
"""


def call(endpoint, method, request, room=0):
    """Returns the errno, or zero."""
    buffers = ctypes.create_string_buffer(request, len(request)), ctypes.create_string_buffer(room)
    inline = len(request) <= 8
    first = int.from_bytes(request, "little") if inline else ctypes.addressof(buffers[0])
    attributes = {REQUEST: (len(request), first)}
    if room:
        attributes[RESPONSE] = room, ctypes.addressof(buffers[1])
    try:
        commands.invoke(endpoint, DEVICE, method, attributes)
    except OSError as error:
        return error.errno
    return 0


def random_requests(devices):
    os.setuid(NOBODY)
    a, b = map(Endpoint, devices)
    qp, _ = connect(a, b)
    chance, outcomes = random.Random(0), Counter()

    def number(likely, bits=32):
        odd = 0, 1, 2**bits - 1, chance.getrandbits(bits)
        return chance.choice(likely if chance.random() < 0.9 else odd)

    for _ in range(30):
        for _ in range(30):
            kind = number([dv.Target.PROCESS, dv.Target.QP])
            target = struct.pack("II", kind, number([qp.number if kind == dv.Target.QP else 0]))
            fault = [
                number(range(1, 17)),
                number(range(4)),
                number(range(3)),
                number([0, 1, 10**6]),
            ]
            faults = struct.pack("IIIIQ", *fault, number([0, 10**6], 64)) * chance.choice([1, 16])
            outcomes[call(a, INJECT, target + chance.randbytes(8) + faults.ljust(384, b"\0"))] += 1
            call(a, NEXT_RULE, struct.pack("I", number([0])), chance.choice([1, 64, 999]))
            after = struct.pack("QII", number([0], 64), number([0, 1]), number([0]))
            call(a, NEXT_FAILURE, after, chance.choice([1, 504, 999]))
            call(a, chance.choice(METHODS), chance.randbytes(chance.randrange(500)), 504)
        call(a, CLEAR, target)
        yield
    assert {0, errno.EINVAL, errno.EPERM, errno.EOPNOTSUPP} <= outcomes.keys(), outcomes


def test_random_requests(devices, a, bystander):
    with Worker(random_requests(devices)) as vandal:
        vandal.join()
    assert dv.rules(a) == []


def faulty_traffic(devices, seed):
    """Changes rules, and resets and destroys QPs, while their packets and requests are held."""
    os.setuid(NOBODY)
    chance, path = random.Random(seed), Path(timeout=10, rnr_timer=1)
    a, b = Endpoint(devices[0]), Endpoint(devices[seed % 2])
    local, remote = a.noise(4000), b.zeroes(4096)
    while True:
        transport = chance.choice([RC, RC, UC, UD])
        pair = near, far = connect(a, b, transport, path)
        requests = {RC: [write(remote, local), read(remote, local)], UC: [], UD: []}[transport]
        for _ in range(3):
            for qp in pair:
                dv.inject_qp(qp, " ".join(chance.sample(FAULTS.split(), 3)) + f" seed={seed}")
            for _ in range(3):
                far.receive(remote)
                with contextlib.suppress(OSError):
                    near.post(send(local), *requests)
            yield
            if chance.random() < 0.5:
                dv.clear(a, dv.Target.PROCESS)
            else:
                for qp in pair:
                    qp.modify(State.RESET)
                join(near, far, path)
        for qp in pair:
            for item in qp, qp.send_cq, qp.receive_cq:
                item.destroy()


def test_rules_race_against_traffic_resets_and_death(devices, a, bystander):
    def held():
        return [gauges.objects(device) for device in devices], gauges.pinned_pages()

    before = held()
    for seed in bystander.meanwhile(4):
        with Worker(faulty_traffic(devices, seed)) as victim:
            victim.advance(40)
    eventually(lambda: held() == before, "its objects and pinned pages to go")
    assert dv.rules(a) == []
