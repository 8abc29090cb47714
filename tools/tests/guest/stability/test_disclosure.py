# SPDX-License-Identifier: GPL-2.0
"""No byte of the kernel's, or of another user's, shows in a ring, a reply or a packet."""

import os
import struct

import pytest
from verbs.support import commands
from verbs.support.connection import connect, join
from verbs.support.constants import GRH, PAGE, RC, UC, UD, Status
from verbs.support.requests import send, write
from verbs.support.rings import HEADER, exposed, with_rings
from verbs.support.wire import Op, ScriptedPeer, reth

from stability.support.creation import KINDS, creation

MAPPING = "QI4s"
#: Each reply, where `s` is a reserved field.
REPLIES = {
    "pd": "I",
    "ah": "II4s",
    "mr": "III",
    "mw": "II",
    "cq": f"II{MAPPING}",
    "srq": f"IIII{MAPPING}I4s",
    "qp": f"7I4s{MAPPING}{MAPPING}",
}
QUERY_DEVICE, QUERY_PORT, QUERY_QP = 1, 2, 25


def kernel_addresses(data, expected):
    """Masks of ones are left out, since attributes have them.

    So are the `expected` words, which are random and may begin as an address does.
    """
    words = set(struct.unpack_from(f"{len(data) // 8}Q", data)) - expected
    return [hex(word) for word in words if word >> 56 == 0xFF and word >> 32 != 0xFFFFFFFF] + [
        hex(word) for word in words if 0xFFFFFFFF80000000 <= word < 0xFFFFFFFFFF000000
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_the_reply_to_a_creation_has_small_numbers_and_zeroes(a, kind):
    create = creation(a, kind)
    for _ in range(4):
        handle, *fields = struct.unpack(f"={REPLIES[kind]}", create())
        assert handle < 100
        # The rest of these two is keys.
        for field in () if kind in ("mr", "mw") else fields:
            assert field == bytes(4) if isinstance(field, bytes) else field < 2**24, fields


def test_the_reply_to_a_query_has_no_address_and_does_not_vary(a, b):
    near, _ = connect(a, b)
    queries = (
        (QUERY_DEVICE, b"", 176),
        (QUERY_PORT, struct.pack("B7x", 1), 40),
        (QUERY_QP, struct.pack("II", near.handle, 2**21 - 1), 128),
    )
    for query in queries:
        reply = commands.issue(a, *query)
        assert kernel_addresses(reply, {a.limits.node_guid}) == []
        # Other work leaves other bytes on the kernel's stack and in its heap.
        connect(a, b)[0].run(write(b.zeroes(PAGE), a.noise(PAGE)))
        assert commands.issue(a, *query) == reply


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_the_driver_writes_only_indices_and_completions_to_rings(a, b, transport):
    cq, completions = with_rings(a.cq)
    near, *queues = exposed(a, transport, send_cq=cq, receive_cq=cq)
    _, far = join(near, b.qp(transport))
    source, target = a.noise(100), a.zeroes(GRH + 100)
    far.receive(b.zeroes(GRH + 100))
    near.receive(target, id=1)
    near.run(send(source, id=2))
    far.run(send(b.noise(100), imm=7))
    near.received()
    near.receive(target, id=3)
    assert near.attempt(send(source.but(lkey=0), id=4)) == Status.LOC_PROT_ERR

    # The second word of each SGE that was posted.
    posted = {span.lkey << 32 | span.size for span in (source, target)}
    for ring in (completions, *queues):
        header = struct.unpack(f"{HEADER // 4}I", ring.span.part(0, HEADER).load())
        assert {index for index, word in enumerate(header) if word} <= {0, 1, 32, 64}
        assert kernel_addresses(ring.span.load(), posted) == []
    for index in range(3):
        entry = completions.slot(index).load()
        assert max(struct.unpack_from("Q8I", entry)) < 2**24
        assert entry[47:] == bytes(17)


@pytest.fixture
def used_pages(a, b):
    """Pins the test to one CPU, and has the pages for that CPU's packets filled with ones."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    near, _ = connect(b, a, UC)
    size = 128 * PAGE
    near.run(*[write(a.zeroes(size), b.zeroes(size).store(b"\xff" * size))] * 8)
    yield
    os.sched_setaffinity(0, cpus)


@pytest.mark.usefixtures("used_pages")
def test_padding_and_reserved_fields_are_zero(a, b, tap):
    memory = b.zeroes(PAGE).store(b"\xff" * PAGE)
    peer = ScriptedPeer(tap, a, b.qp())
    senders = [connect(b, a, transport)[0] for transport in (RC, UC, UD)]

    def check(packet, headers, size):
        bth, padding = packet.payload[8:20], -size % 4
        assert packet.body[headers:] == b"\xff" * size + bytes(padding)
        assert (bth[1] & 0x3F, bth[4], bth[8] & 0x7F) == (padding << 4, 0, 0)

    for ahead, size in enumerate((1, 2, 3, 5, 1021)):
        data = memory.part(0, size)
        check(peer.ask(Op.READ, reth(data), ahead=ahead), 4, size)
        for qp in senders[1:]:
            qp.run(send(data))
            packet = tap.next(lambda packet: packet.is_roce and packet.opcode >= Op.UC_SEND_FIRST)
            check(packet, 8 * (qp.transport == UD), size)
            assert qp.transport != UD or packet.body[4] == 0
        senders[0].run(write(a.zeroes(size), data))
        check(tap.next(lambda packet: packet.is_roce and packet.opcode == Op.WRITE_ONLY), 16, size)
