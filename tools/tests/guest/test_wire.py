# SPDX-License-Identifier: GPL-2.0
"""What multi-packet messages look like on the netdev, and on a wire behind it."""

import math
import socket
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from harness.lab.programs import exchange, on_tcp

NETDEV_MTU = 1500
PATH_MTU = 1024
# More than one batch holds, and the last packet needs padding.
SIZE = 70001
MESSAGES = 5

SO_RCVBUFFORCE = 33
NETWORK_LAYERS = {0x0800: IP, 0x86DD: IPv6}

VERSIONS = pytest.mark.parametrize("version", [4, 6])
OPERATIONS = pytest.mark.parametrize("operation", ["send", "write", "read"])


def capture(nodes, operation, version):
    """Runs the messages, and returns the RoCE datagrams that pass the first node's netdev."""
    server, client = nodes
    with server.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    with tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        tap.bind((server.netdev, socket.ETH_P_ALL))

        def command(node):
            place = ["-d", node.device, "-x", node.gid_index(version)]
            return [f"ib_{operation}_bw", *place, "-F", "-s", SIZE, "-n", MESSAGES]

        programs = (server, command(server)), (client, [*command(client), server.ipv4])
        exchange(*programs, on_tcp(18515))

        packets = []
        with suppress(BlockingIOError):
            while True:
                data, (_, protocol, *_) = tap.recvfrom(1 << 17)
                if protocol in NETWORK_LAYERS:
                    packets.append(NETWORK_LAYERS[protocol](data))
    return [packet for packet in packets if UDP in packet and packet[UDP].dport == 4791]


@contextmanager
def segmenting(nodes):
    """Has the kernel cut batches up before they reach the veth, as it does for a plain NIC."""
    for node in nodes:
        node.run("ethtool", "--features", node.netdev, "tx-udp-segmentation", "off")
    try:
        yield
    finally:
        for node in nodes:
            node.run("ethtool", "--features", node.netdev, "tx-udp-segmentation", "on")


@OPERATIONS
def test_messages_leave_in_batches(pair, operation):
    lengths = [len(packet.original) for packet in capture(pair, operation, 4)]

    batches = [length for length in lengths if length > NETDEV_MTU]
    # A message's first and last packets may have lengths that keep them out of a batch.
    assert sum(batches) > 0.9 * MESSAGES * SIZE
    assert sum(batches) / len(batches) > 8 * PATH_MTU


@VERSIONS
@OPERATIONS
def test_scapy_confirms_the_icrc_of_every_segment(pair, operation, version):
    with segmenting(pair):
        packets = capture(pair, operation, version)

    for packet in packets:
        assert packet.version == version
        assert len(packet.original) <= NETDEV_MTU
        assert packet.original[-4:] == packet[BTH].compute_icrc(b""), packet[BTH].show(dump=True)
    with_payload = {packet[BTH].psn for packet in packets if len(packet.original) > 256}
    assert len(with_payload) == MESSAGES * math.ceil(SIZE / PATH_MTU)


def test_with_batching_off_packets_leave_alone_as_from_a_nic(pair):
    switches = [Path("/sys/class/infiniband", node.device, "tx_batching") for node in pair]
    for switch in switches:
        switch.write_text("0")
    try:
        packets = capture(pair, "send", 4)
    finally:
        for switch in switches:
            switch.write_text("1")

    assert len(packets) > MESSAGES * SIZE / PATH_MTU
    assert all(len(p.original) <= NETDEV_MTU and p[UDP].chksum == 0 for p in packets)
