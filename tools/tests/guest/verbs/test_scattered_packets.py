# SPDX-License-Identifier: GPL-2.0
"""Packets that lie in several of a NIC's buffers are read where they are."""

import ctypes
import fcntl
import os
import socket
import struct
from contextlib import contextmanager
from itertools import pairwise

import pytest
from stability.support.injection import sparing_nothing, with_failure

from verbs.support.connection import Path
from verbs.support.memory import noise
from verbs.support.requests import read, write
from verbs.support.wire import (
    ROCE_PORT,
    Op,
    ScriptedPeer,
    ip_packet,
    reth,
    transport_packet,
)

TUNSETIFF = 0x400454CA
#: IFF_TAP, IFF_NAPI, IFF_NAPI_FRAGS, IFF_NO_PI and IFF_VNET_HDR: each part written is a fragment.
TAP_FLAGS = 0x2 | 0x10 | 0x20 | 0x1000 | 0x4000
NEEDS_CHECKSUM, GSO_UDP_L4 = 1, 5
SO_ZEROCOPY, MSG_ZEROCOPY = 60, 0x4000000
#: Ethernet, IPv4 and UDP.
OUTER = 14 + 20 + 8
MTU = 1024
#: With its BTH and ICRC.
FULL = 12 + MTU + 4


def taken_by_udp(node):
    """How many datagrams have gone the slow way, where they may be split and copied."""
    names, values = (
        line.split() for line in node.run("cat", "/proc/net/snmp").splitlines() if "Udp:" in line
    )
    return int(values[names.index("InDatagrams")])


@contextmanager
def scattering(a, b):
    """Gives a function that sends a batch from `a` to `b`, cut at offsets in its UDP payload.

    The driver receives it within that call.
    """
    b.node.run("modprobe", "tun")
    with b.node.entered():
        tap = os.open("/dev/net/tun", os.O_RDWR)
    ethernet = bytes.fromhex((b.device.mac + a.device.mac).replace(":", "")) + b"\x08\x00"

    def send_batch(packets, cuts):
        addresses = a.node.ipv4, b.node.ipv4
        sealed = [ip_packet(*addresses, packet, id=1 + n)[28:] for n, packet in enumerate(packets)]
        frame = ethernet + ip_packet(*addresses, b"".join(sealed), seal=False)
        offload = (NEEDS_CHECKSUM, GSO_UDP_L4, OUTER, len(sealed[0]), OUTER - 8, 6)
        header = struct.pack("<BBHHHH", *offload) if len(packets) > 1 else bytes(10)
        edges = [0, *(OUTER + cut for cut in cuts), len(frame)]
        os.writev(tap, [header, *(frame[start:end] for start, end in pairwise(edges))])

    try:
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"scatter", TAP_FLAGS))
        b.node.shell(
            "echo 1 >/proc/sys/net/ipv6/conf/scatter/disable_ipv6",
            "ethtool --features scatter gro off",
            f"ip link set scatter address {b.device.mac} up",
            "tc qdisc add dev scatter ingress",
            "tc filter add dev scatter ingress protocol ip u32 match u32 0 0"
            f" action mirred ingress redirect dev {b.node.netdev}",
        )
        yield send_batch
    finally:
        os.close(tap)


def test_a_packet_may_be_cut_anywhere(a, b, tap):
    peer, target = ScriptedPeer(tap, a, b.qp()), b.zeroes(101)
    before, drops = taken_by_udp(b.node), b.device.drops()
    size = 12 + 16 + 104 + 4
    with scattering(a, b) as send_batch:
        for cut in range(size - 1):
            data = noise(target.size)
            packet = transport_packet(
                Op.WRITE_ONLY, peer.qp.number, peer.psn + cut, reth(target) + data
            )
            send_batch([packet], sorted({0, cut, cut + 1}))
            assert peer.hear().is_ack
            assert target.holds(data)
    assert (taken_by_udp(b.node), b.device.drops()) == (before, drops)


#: Where a batch of six full packets is cut, and whether it can then be read in place.
LAYOUTS = {
    "before each ICRC ends": (range(0, 6 * FULL, FULL - 1), True),
    "within each BTH": (range(0, 6 * FULL, FULL + 1), True),
    "large buffers": (range(0, 6 * FULL, 2500), True),
    "small buffers": (range(0, 6 * FULL, 400), True),
    "eight pieces": ([*range(FULL, FULL + 80, 10), 3 * FULL], True),
    "nine pieces": ([*range(FULL, FULL + 90, 10), 3 * FULL], False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_for_two_qps(a, b, tap, layout):
    cuts, in_place = LAYOUTS[layout]
    opcodes = [Op.SEND_FIRST, Op.SEND_MIDDLE, Op.SEND_LAST]
    peers, packets = [ScriptedPeer(tap, a, b.qp()) for _ in range(2)], []
    messages = [(noise(3 * MTU), b.zeroes(3 * MTU)) for _ in peers]
    for peer, (data, target) in zip(peers, messages, strict=True):
        peer.qp.receive(target)
        # The second QP's come in reverse, so that it must hold them.
        for n in range(3) if peer is peers[0] else reversed(range(3)):
            body = data[n * MTU :][:MTU]
            packets.append(
                transport_packet(opcodes[n], peer.qp.number, peer.psn + n, body, ack_request=n != 1)
            )
    before = taken_by_udp(b.node)

    with scattering(a, b) as send_batch:
        send_batch(packets, cuts)

    for peer, (data, target) in zip(peers, messages, strict=True):
        peer.qp.received()
        assert target.holds(data)
    assert (taken_by_udp(b.node) == before) == in_place


@pytest.mark.debug
def test_a_packet_that_cannot_be_copied_is_counted(a, b):
    # For no QP, so that the copy is the driver's only allocation.
    packet = transport_packet(Op.SEND_ONLY, ScriptedPeer.QPN, 0, noise(4096))
    before = b.device.counter("drop_no_memory")
    with scattering(a, b) as send_batch, sparing_nothing():
        for nth in [*range(1, 40)] * 3:
            with_failure(nth, lambda: send_batch([packet], range(0, 4096, 400)))
    assert b.device.counter("drop_no_memory") > before


def test_pages_that_their_sender_can_still_write_are_copied(a, b, tap):
    peer, target = ScriptedPeer(tap, a, b.qp(), Path(ip=6)), b.zeroes(2 * MTU)
    data = noise(target.size)
    peer.qp.receive(target)
    early = peer.packet(Op.SEND_LAST, data[MTU:], ahead=1)[48:]
    pages = a.memory(len(early)).store(early)
    with a.node.entered(), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
        udp.bind((a.node.ipv6, 0xC000))
        view = (ctypes.c_char * pages.size).from_address(pages.address)
        udp.sendto(view, MSG_ZEROCOPY, (b.node.ipv6, ROCE_PORT))
        # The NAK shows that the packet has passed its ICRC, and is held.
        assert not peer.hear().is_ack
        pages.clear()
        peer.say(Op.SEND_FIRST, data[:MTU])
        peer.qp.received()
    assert target.holds(data)


@pytest.mark.guest(peer="same")
@pytest.mark.timeout(300)
def test_jumbo_frames_on_virtio(two_guests, near, far):
    """A full packet is larger than a page, which is the largest of virtio's buffers."""
    with two_guests.mtu(9000):
        qp, data = far.join(near.qp(), Path(mtu=4096)), noise(1 << 18)
        there, sent, fetched = (
            far.offer(bytes(len(data))),
            *near.zeroes(2 * len(data)).split(len(data)),
        )
        before = [taken_by_udp(node) for node in two_guests]

        qp.run(write(there, sent.store(data)), read(there, fetched), timeout=60)

        assert fetched.holds(data)
        assert [taken_by_udp(node) for node in two_guests] == before
        assert [node.counters()["drop_icrc"] for node in two_guests] == [0, 0]
