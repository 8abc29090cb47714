# SPDX-License-Identifier: GPL-2.0
"""Checks that data moves, and that it moves over RDMA."""

import json
from contextlib import ExitStack, closing, contextmanager

from verbs.support.device import Device
from verbs.support.endpoint import Endpoint

from harness.lab.programs import exchange, on_cm, on_tcp

#: What `assert_data_flows` sends each way: so many messages of so many bytes.
MESSAGES = 10
MESSAGE_SIZE = 8192

_LARGEST_PATH_MTU = 4096


def assert_data_flows(server, client, version=4):
    """Exchanges checked messages over RC, between the GIDs of the nodes' addresses."""

    def command(node):
        place = ["-d", node.device, "-g", node.gid_index(version)]
        return ["ibv_rc_pingpong", *place, "--chk", "-s", MESSAGE_SIZE, "-n", MESSAGES]

    programs = (server, command(server)), (client, [*command(client), server.ipv4])
    for output in exchange(*programs, on_tcp(18515)):
        assert f"{MESSAGES} iters in" in output
        assert "invalid data" not in output


def assert_cm_connects(server, client, version=4, address=None, source=None):
    """Has rdma_cm find the devices from an address, and reads and writes checked data."""
    options = ["-a", address or server.address(version), "-C", 3, "-S", MESSAGE_SIZE, "-V"]
    calling = ["-c", "-v", *(["-I", source] if source else [])]
    programs = (server, ["rping", "-s", *options]), (client, ["rping", *calling, *options])
    assert "rdma-ping-2:" in exchange(*programs, on_cm).client


@contextmanager
def endpoints(*nodes):
    """An open context on the device of each node."""
    with ExitStack() as stack:
        devices = [stack.enter_context(closing(Device(node))) for node in nodes]
        yield [stack.enter_context(Endpoint(device)) for device in devices]


@contextmanager
def carrying(node, size):
    """Checks that the device sends at least `size` bytes, which TCP or a cache would spare it."""
    before = node.counters()["sent_pkts"]
    yield
    assert node.counters()["sent_pkts"] - before >= size // _LARGEST_PATH_MTU


@contextmanager
def losing_one_percent(node):
    """Drops packets as they arrive. A sender's netem would drop whole batches, which is kinder."""
    hook = f"type filter hook ingress device {node.netdev} priority 0"
    rule = "udp dport 4791 numgen random mod 100 0 counter drop"
    node.run("ethtool", "--features", node.netdev, "gro", "off")
    node.run("nft", f"table netdev loss {{ chain in {{ {hook}; {rule}; }}; }}")
    try:
        yield
        *_, entry = json.loads(node.run("nft", "-j", "list table netdev loss"))["nftables"]
        assert entry["rule"]["expr"][-2]["counter"]["packets"] > 40
    finally:
        node.run("nft", "delete table netdev loss")
        node.run("ethtool", "--features", node.netdev, "gro", "on")
