# SPDX-License-Identifier: GPL-2.0
"""Traffic within one device, with `wire` in its file `loopback`."""

import socket
from pathlib import Path

import pytest
from flows import MESSAGE_SIZE, MESSAGES, assert_cm_connects, assert_data_flows
from verbs.support import connection
from verbs.support.connection import connect
from verbs.support.constants import Status
from verbs.support.requests import write
from verbs.support.wire import Op, Packet, icrc

from faults.support import IMPATIENT

ETH_P_ALL, ETHERNET_HEADER = 3, 14
FIREWALL = "type filter hook input priority 0; udp dport 4791 drop;"


@pytest.fixture
def loopback(a):
    file = Path("/sys/class/infiniband", a.node.device, "loopback")
    assert file.read_text() == "direct\n"
    yield file
    file.write_text("direct")


def test_it_takes_what_people_type(loopback):
    for text in "wire\n", "direct", "WIRE\r\n", " Direct \n":
        loopback.write_text(text)
        assert loopback.read_text() == f"{text.strip().lower()}\n"
    for text in "1\n", "wir\n", "wires\n", "\n":
        with pytest.raises(OSError, match="Invalid argument"):
            loopback.write_text(text)


@pytest.mark.parametrize("way", ["direct", "wire"])
def test_programs_use_the_network_stack_only_with_wire(a, loopback, way):
    def routed_bytes():
        return int(a.node.run("cat", "/sys/class/net/lo/statistics/rx_bytes"))

    loopback.write_text(way)
    before = routed_bytes()
    assert_data_flows(a.node, a.node)
    assert (routed_bytes() - before > MESSAGES * MESSAGE_SIZE) == (way == "wire")
    assert_cm_connects(a.node, a.node)


@pytest.mark.parametrize("ip", [4, 6])
def test_a_capture_has_each_packet_with_its_icrc(a, loopback, ip):
    loopback.write_text("wire")
    near, _ = connect(a, a, path=connection.Path(ip=ip))
    with a.node.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as capture:
        capture.bind(("lo", ETH_P_ALL))
        capture.settimeout(10)
        near.run(write(a.zeroes(4096), a.noise(4096)))
        packets = []
        while not packets or packets[-1].opcode != Op.ACK:
            frame, (_, _, direction, *_) = capture.recvfrom(1 << 17)
            if direction != socket.PACKET_OUTGOING:
                packets.append(Packet.parse(frame[ETHERNET_HEADER:]))

    assert [len(packet.body) for packet in packets[:4]] == [16 + 1024, 1024, 1024, 1024]
    assert all(icrc(packet.raw[:-4]) == packet.raw[-4:] for packet in packets)


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("tc qdisc add dev lo root netem loss 100%", "tc qdisc delete dev lo root"),
        (f"nft 'table inet t {{ chain c {{ {FIREWALL} }}; }}'", "nft delete table inet t"),
    ],
    ids=["netem", "firewall"],
)
def test_the_tools_of_the_network_reach_it_only_with_wire(a, loopback, begin, end):
    request = write(a.zeroes(8), a.noise(8))
    near, _ = connect(a, a, path=IMPATIENT)
    a.node.shell(begin)
    try:
        near.run(request)
        loopback.write_text("wire")
        assert near.attempt(request) == Status.RETRY_EXC_ERR
    finally:
        a.node.shell(end)
