# SPDX-License-Identifier: GPL-2.0
"""Each basic operation on each transport that allows it: its data and its completions."""

import pytest

from verbs.support.connection import Path, connect
from verbs.support.constants import RC, UC, UD, Done, Flag, With
from verbs.support.endpoint import Endpoint
from verbs.support.requests import compare_swap, fetch_add, read, send, write

IMM = 0xA1B2C3D4


@pytest.fixture(params=["ipv4", "ipv6", "one-device-ipv4", "one-device-ipv6", "ibv_wr"])
def link(request, a, b):
    """Connects two QPs by each route, and once with the extended posting calls."""
    path = Path(ip=6 if "ipv6" in request.param else 4)
    with Endpoint(a.device) as neighbour:
        other = neighbour if "one-device" in request.param else b
        yield lambda kind: connect(a, other, kind, path, extended=request.param == "ibv_wr")


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_send(link, transport):
    near, far = link(transport)
    size, header = 1000 if transport == UD else 5000, transport.header
    source, target = near.endpoint.noise(size), far.endpoint.zeroes(8192)
    for imm in (None, IMM):
        far.receive(target.clear(), id=7)
        sent = near.run(send(source, imm=imm, id=1 << 63))
        got = far.received()

        assert (sent.id, sent.opcode, sent.qpn) == (1 << 63, Done.SEND, near.number)
        assert (got.id, got.opcode, got.size, got.qpn) == (7, Done.RECV, header + size, far.number)
        assert (got.value if got.flags & With.IMM else None) == imm
        assert target.part(header, size).holds(source)
        assert target.part(header + size).is_zero()


@pytest.mark.parametrize("transport", [RC, UC])
def test_write(link, transport):
    near, far = link(transport)
    source, target = near.endpoint.noise(10000), far.endpoint.zeroes(10002)
    unused = far.endpoint.zeroes(64)
    far.receive(unused, id=7)

    near.post(
        write(target.part(1, 5000), source.part(0, 5000)),
        write(target.part(5001, 5000), source.part(5000), imm=IMM),
    )

    assert [done.opcode for done in near.send_cq.successes(2)] == [Done.WRITE] * 2
    got = far.received()
    assert (got.id, got.opcode, got.size, got.value) == (7, Done.RECV_WRITE_WITH_IMM, 5000, IMM)
    assert got.flags & With.IMM
    assert target.holds(b"\0" + source.load() + b"\0")
    assert unused.is_zero()


def test_read(link):
    near, far = link(RC)
    source, target = far.endpoint.noise(5000), near.endpoint.zeroes(5002)

    done = near.run(read(source, target.part(1, 5000)))

    assert (done.opcode, done.size) == (Done.READ, 5000)
    assert target.holds(b"\0" + source.load() + b"\0")


def test_atomics(link):
    near, far = link(RC)
    before, word, after = far.endpoint.zeroes(24).split(8)
    result = near.endpoint.zeroes(8)
    start, new = 0xFFFFFFFF_FFFFFFFE, 0x01020304_05060708
    word.store_word(start)

    done = near.run(fetch_add(word, result, 5))
    assert (done.opcode, done.size, result.word(), word.word()) == (Done.FETCH_ADD, 8, start, 3)
    near.run(compare_swap(word, result, 1 << 32 | 3, new))
    assert (result.word(), word.word()) == (3, 3)
    done = near.run(compare_swap(word, result.clear(), 3, new))
    assert (done.opcode, done.size, result.word(), word.word()) == (Done.COMPARE_SWAP, 8, 3, new)
    assert before.word() == after.word() == 0


@pytest.mark.parametrize("extended", [False, True], ids=["classic", "ibv_wr"])
@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_inline_data_needs_no_key_and_is_copied_at_once(a, b, transport, extended):
    near, far = connect(a, b, transport, Path(mtu=256), inline=512, sges=2, extended=extended)
    source, target = a.memory(512), b.zeroes(1024)
    for size in (1, 15, 257, 512):
        message = source.scramble().load()[:size]
        far.receive(target.clear())
        near.post(send(source.part(0, 1), source.part(1, size - 1), flags=Flag.INLINE))
        source.clear()

        assert far.received().size == transport.header + size
        assert target.part(transport.header, size).holds(message)


@pytest.mark.parametrize("extended", [False, True], ids=["classic", "ibv_wr"])
def test_inline_write(a, b, extended):
    near, _ = connect(a, b, inline=300, extended=extended)
    source, target = a.memory(300).scramble(), b.zeroes(300)
    near.run(write(target, source, flags=Flag.INLINE | Flag.SIGNALED))
    assert target.holds(source)


def test_keys_address_memory_by_its_iova(a, b):
    near, _ = connect(a, b)
    source = a.register(a.memory(9000).scramble().but(shift=1 << 50))
    memory = b.memory(16384).part(123, 9000)
    target = b.register(memory.but(shift=123 - memory.address))
    near.run(write(target, source))
    assert memory.holds(source)


def test_a_qp_talks_to_itself(a):
    qp = a.qp()
    for state, attributes in Path().steps(qp, a.node.ipv4, qp.number).items():
        qp.modify(state, **attributes)
    source, middle, target = a.noise(50000), a.zeroes(50000), a.zeroes(50000)
    qp.run(write(middle, source), read(middle, target))
    assert target.holds(source)
