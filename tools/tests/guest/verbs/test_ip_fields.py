# SPDX-License-Identifier: GPL-2.0
"""What the IP header carries, on the way out and in completions."""

import pytest

from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import GRH, RC, UD
from verbs.support.requests import send
from verbs.support.wire import Op, ScriptedPeer, ip_packet, ones_complement_sum, transport_packet

CNP = 0x81
CONGESTED = 3


@pytest.mark.parametrize("ip", [4, 6])
@pytest.mark.parametrize("transport", [RC, UD])
def test_the_address_reaches_the_wire(a, b, tap, transport, ip):
    """ib_core takes the hop limit from the route."""
    route = f"route add {a.node.address(ip)} dev {b.node.netdev} hoplimit 33"
    b.node.ip(route)
    try:
        path = Path(ip=ip, traffic_class=0x6A, flow_label=0x54321)
        assert carries_data(*connect(b, a, transport, path))
    finally:
        b.node.ip(route.replace("add", "delete"))
    packet = tap.next()
    assert (packet.traffic_class, packet.hop_limit) == (0x6A, 33)
    assert packet.flow_label == (0x54321 if ip == 6 else 0)
    # The port is folded from the label in either version.
    assert packet.source_port == 0xC000 | 0x54321 & 0x3FFF ^ 0x54321 >> 14


@pytest.mark.parametrize(("ip", "level"), [(4, 0xA), (6, 0x9)])
def test_a_datagram_tells_its_ip_version_as_nics_do(a, b, ip, level):
    near, far = connect(a, b, UD, Path(ip=ip))
    far.receive(b.zeroes(GRH))
    near.run(send())
    assert far.received().sl == level


def marked(packet):
    """An IPv4 packet as a congested router passes it on."""
    header = bytearray(packet[:20])
    header[1], header[10:12] = CONGESTED, bytes(2)
    header[10:12] = (ones_complement_sum(header) ^ 0xFFFF).to_bytes(2)
    return bytes(header) + packet[20:]


def test_a_congestion_mark_is_answered_with_a_cnp(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp())
    names = "np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled"
    before = [b.device.counter(name) for name in names]
    peer.qp.receive()

    tap.inject(marked(peer.packet(Op.SEND_ONLY)))
    cnp = tap.next(lambda packet: packet.is_roce and packet.opcode == CNP)
    notice = transport_packet(CNP, peer.qp.number, 0, bytes(16))
    tap.inject(ip_packet(a.node.ipv4, b.node.ipv4, notice))

    assert cnp.body == bytes(16)
    assert [b.device.counter(name) for name in names] == [count + 1 for count in before]
