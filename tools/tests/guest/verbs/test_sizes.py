# SPDX-License-Identifier: GPL-2.0
"""Lengths and alignments around the edges of packets, pages and buffers."""

from itertools import accumulate

import pytest

from verbs.support.connection import Path, connect
from verbs.support.constants import GRH, MIB, PAGE, PATH_MTUS, RC, UC, UD, With
from verbs.support.requests import NOWHERE, read, send, write


def lay_out(sizes, skew):
    """An offset for each size, with gaps that vary the alignment."""
    return [0, *accumulate(size + skew for size in sizes[:-1])]


def moved(source, target, sizes, move):
    """Whether `move`, given pieces of both spans, copies those and touches nothing else."""
    original, expected = source.load(), bytearray(target.size)
    pieces = []
    for size, here, there in zip(sizes, lay_out(sizes, 3), lay_out(sizes, 5), strict=True):
        pieces.append((source.part(here, size), target.part(there, size)))
        expected[there : there + size] = original[here : here + size]
    move(pieces)
    return target.holds(expected)


@pytest.mark.parametrize("mtu", PATH_MTUS)
@pytest.mark.parametrize("transport", [RC, UC])
def test_sizes_around_the_path_mtu(a, b, transport, mtu):
    near, far = connect(a, b, transport, Path(mtu=mtu))
    sizes = [1, 2, 3, 4, *range(mtu - 3, mtu + 2), 2 * mtu - 1, 2 * mtu, 2 * mtu + 1, 5 * mtu + 2]
    here, there = a.noise(20 * mtu), b.zeroes(20 * mtu)

    def sends(pieces):
        for _, target in pieces:
            far.receive(target)
        near.run(*(send(source) for source, _ in pieces))
        assert [got.size for got in far.receive_cq.successes(len(sizes))] == sizes

    def writes(pieces):
        far.receive()
        near.run(*(write(target, source) for source, target in pieces), send())
        far.received()

    def reads(pieces):
        near.run(*(read(source, target) for source, target in pieces))

    assert moved(here, there, sizes, sends)
    assert moved(here, there.clear(), sizes, writes)
    assert transport == UC or moved(there.scramble(), here.clear(), sizes, reads)


@pytest.mark.parametrize("mtu", PATH_MTUS)
def test_immediate_data_in_a_full_last_packet(a, b, mtu):
    near, far = connect(a, b, RC, Path(mtu=mtu))
    source, target = a.noise(4 * mtu), b.zeroes(4 * mtu)
    for request in (send(source, imm=5), write(target, source, imm=6)):
        far.receive(target.clear())
        near.run(request)
        got = far.received()
        assert (got.size, got.value) == (4 * mtu, request.value)
        assert target.holds(source)


def test_the_icrc_of_a_payload_that_a_page_boundary_cuts_anywhere(a, b):
    """The sender computes it as it copies, and the receiver checks it with the kernel's CRC."""
    near, _ = connect(a, b, RC, Path(mtu=4096))
    source, target, drops = a.noise(2 * PAGE), b.zeroes(2 * PAGE), b.device.drops()
    # 128 bytes are one turn of the widest loop.
    for cut in range(144):
        piece = source.part(PAGE - cut, 256 + 27 * cut % 128 + cut)
        near.run(write(target, piece))
        assert target.part(0, piece.size).holds(piece)
    assert b.device.drops() == drops


def test_datagrams_up_to_the_port_mtu(a, b):
    near, far = connect(a, b, UD)
    source, target = a.noise(4097), b.zeroes(2 * PAGE)
    for size in (1, 2, 3, 255, 1025, 4093, 4095, 4096):
        far.receive(target.clear().part(3, GRH + size))
        near.run(send(source.part(1, size)))
        assert far.received().size == GRH + size
        assert target.part(3 + GRH, size + 8).holds(source.part(1, size).load() + bytes(8))


@pytest.mark.parametrize("path", [Path(mtu=256), Path(mtu=4096, ip=6)], ids=["256", "4096-ipv6"])
def test_messages_of_many_batches(a, b, path):
    near, far = connect(a, b, RC, path)
    size = path.mtu * 700 + 1
    source, sent, written, back = a.noise(size), b.zeroes(size), b.zeroes(size), a.zeroes(size)
    far.receive(sent)
    near.run(send(source), write(written, source), read(written, back))
    assert far.received().size == size
    assert sent.holds(source)
    assert back.holds(source)


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_empty_sends(a, b, transport):
    near, far = connect(a, b, transport)
    source, target = a.noise(8), b.zeroes(64)
    for request in (send(), send(source.part(0, 0)), send(imm=9)):
        far.receive(*([target] if transport == UD else []))
        near.run(request)
        got = far.received()
        assert got.size == transport.header
    assert (got.flags & With.IMM, got.value) == (With.IMM, 9)


def test_empty_reads_and_writes_need_no_key(a, b):
    near, far = connect(a, b)
    far.receive()
    near.run(write(NOWHERE), read(NOWHERE), write(NOWHERE, imm=9), read(NOWHERE))
    got = far.received()
    assert (got.size, got.value) == (0, 9)


def scattered(endpoint, sizes):
    """Buffers in falling order, from two MRs by turns."""
    regions = endpoint.noise(MIB // 8), endpoint.noise(MIB // 8)
    return [regions[i % 2].part(4001 * (31 - i), size) for i, size in enumerate(sizes)]


def gathered(spans):
    return b"".join(span.load() for span in spans)


@pytest.mark.parametrize("extended", [False, True], ids=["classic", "ibv_wr"])
def test_32_sges(a, b, extended):
    near, far = connect(a, b, sges=32, extended=extended)
    sizes = [1, 0, 1023, 1024, 3, 2050, 0, 7] * 4
    sources, targets = scattered(a, sizes), scattered(b, sizes[::-1])
    message, flat = gathered(sources), b.zeroes(sum(sizes))

    far.receive(*targets)
    near.run(send(*sources), write(flat, *sources))
    assert far.received().size == len(message)
    assert gathered(targets) == message
    assert flat.holds(message)

    near.run(read(flat.scramble(), *sources))
    assert flat.holds(gathered(sources))


def test_a_datagram_and_its_header_across_32_sges(a, b):
    near, far = connect(a, b, UD, sges=32)
    sources, targets = scattered(a, [11] * 32), scattered(b, [13] * 32)
    far.receive(*targets)
    near.run(send(*sources))
    assert far.received().size == GRH + 11 * 32
    assert gathered(targets)[GRH : GRH + 11 * 32] == gathered(sources)
