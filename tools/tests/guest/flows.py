# SPDX-License-Identifier: GPL-2.0
"""Checks that data moves, and that it moves over RDMA."""

from contextlib import contextmanager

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


def assert_cm_connects(server, client, version=4):
    """Has rdma_cm find the devices from an address, and reads and writes checked data."""
    options = ["-a", server.address(version), "-C", 3, "-S", MESSAGE_SIZE, "-V"]
    programs = (server, ["rping", "-s", *options]), (client, ["rping", "-c", "-v", *options])
    assert "rdma-ping-2:" in exchange(*programs, on_cm).client


@contextmanager
def carrying(node, size):
    """Checks that the device sends at least `size` bytes, which TCP or a cache would spare it."""
    before = node.counters()["sent_pkts"]
    yield
    assert node.counters()["sent_pkts"] - before >= size // _LARGEST_PATH_MTU
