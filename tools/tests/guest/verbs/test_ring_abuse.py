# SPDX-License-Identifier: GPL-2.0
"""A process may write anything into its rings, and can harm only its own QPs by it."""

import contextlib
import random
import struct

import pytest

from verbs.support import commands
from verbs.support.connection import Path, carries_data, connect, join
from verbs.support.constants import GRH, RC, UC, UD, Flag, Opcode, State, Status
from verbs.support.endpoint import Endpoint
from verbs.support.requests import send
from verbs.support.rings import HEADER, exposed, receive_entry, send_entry, with_rings
from verbs.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("quiet_kernel")

MALFORMED = Status.LOC_QP_OP_ERR, Status.LOC_LEN_ERR


def test_the_length_of_a_message_is_that_of_its_sges(a, b):
    near, _, ring = exposed(a)
    _, far = join(near, b.qp())
    source, target = a.noise(100), b.zeroes(4096)
    far.receive(target)
    ring.push(send_entry(Opcode.SEND, source, length=4000))
    commands.ring_doorbell(near)
    assert near.send_cq.next().status == Status.SUCCESS
    assert far.received().size == 100
    assert target.part(0, 100).holds(source)


@pytest.mark.parametrize(
    "lie",
    [
        {"count": 33},
        {"count": 0xFFFFFFFF},
        {"flags": Flag.INLINE, "length": 4096},
        {"flags": Flag.INLINE, "length": 0xFFFFFFFF},
    ],
    ids=["33-sges", "-1-sges", "inline-4096", "inline--1"],
)
def test_a_send_entry_that_outgrows_its_slot(a, b, lie):
    near, _, ring = exposed(a)
    _, far = join(near, b.qp())
    far.receive(b.zeroes(8192))
    ring.push(send_entry(Opcode.SEND, a.noise(8), **lie))
    commands.ring_doorbell(near)
    assert near.send_cq.next().status in MALFORMED
    assert far.receive_cq.poll() == []


def test_a_receive_entry_that_outgrows_its_slot(a, b):
    far, ring, _ = exposed(b)
    near, _ = join(a.qp(), far, Path(timeout=14, retries=1))
    target = b.zeroes(8)
    ring.push(receive_entry(target, count=0xFFFFFFFF))
    assert near.attempt(send(a.noise(8))) != Status.SUCCESS
    assert far.reaches(State.ERR)
    assert target.is_zero()


@pytest.mark.parametrize("number", [0, 0x7654321])
def test_a_datagram_without_an_address_handle(a, b, number):
    near, _, ring = exposed(a, UD)
    _, far = join(near, b.qp(UD))
    far.receive(b.zeroes(GRH))
    entry = bytearray(send_entry(Opcode.SEND))
    entry[24:40] = struct.pack("II4xI", far.number, near.partner.qkey, number)
    ring.push(bytes(entry))
    commands.ring_doorbell(near)
    assert near.send_cq.next().status == Status.LOC_QP_OP_ERR
    assert far.receive_cq.poll() == []


def test_a_retry_does_not_read_the_entry_again(a, b):
    near, _, ring = exposed(a)
    _, far = join(near, b.qp())
    source, target = a.noise(3000), b.zeroes(3000)
    before = a.device.counter("rcvd_rnr_err")
    near.post(send(source, id=5))
    eventually(lambda: a.device.counter("rcvd_rnr_err") > before, "an RNR NAK")

    ring.slot(0).clear()
    far.receive(target)

    assert near.send_cq.outcomes(1) == [(5, Status.SUCCESS)]
    assert target.holds(source)


def test_a_request_inside_the_doorbell_is_not_sent(a, b):
    """It would take the path of kernel clients, whose addresses are trusted."""
    near, far = connect(a, b)
    far.receive(b.zeroes(8))
    with contextlib.suppress(OSError):
        commands.post_through_kernel(near, send(a.noise(8)))
    near.run(send(imm=1))
    assert far.received().size == 0


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_scribbling_harms_nothing_else(a, b, transport):
    chance = random.Random(transport)
    neighbours = connect(a, b)
    secrets = {span: span.load() for span in (a.noise(4096), b.noise(4096))}

    with Endpoint(a.device) as vandal, Endpoint(b.device) as partner:
        local, remote = vandal.noise(4096), partner.zeroes(4096)
        cq, cq_ring = with_rings(vandal.cq)
        for round in range(24):
            near, receives, sends = exposed(vandal, transport, depth=7, send_cq=cq, receive_cq=cq)
            _, far = join(near, partner.qp(transport))
            # Mutated entries get further than random ones.
            for _ in range(4):
                buffer, target = (chance.choice([mine, mine, *secrets]) for mine in (local, remote))
                sends.push(send_entry(chance.randrange(16), buffer.part(0, 8), remote=target))
                receives.push(receive_entry(buffer))
                far.receive(remote)
            for ring in (sends, receives):
                ring.slot(chance.randrange(4)).part(
                    4 * chance.randrange(ring.slot_size // 4), 4
                ).scramble()
            victim = (sends, receives, cq_ring)[round % 3]
            (victim.span if round % 2 else victim.span.part(0, HEADER)).scramble()

            commands.ring_doorbell(near)
            far.post(send(remote.part(0, 100)))
            commands.ring_doorbell(near)
            near.modify(chance.choice([State.ERR, State.RESET]))
            near.destroy()
            far.destroy()

    assert all(span.holds(contents) for span, contents in secrets.items())
    assert carries_data(*neighbours)
    assert carries_data(*reversed(neighbours))
