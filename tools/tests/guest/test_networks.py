# SPDX-License-Identifier: GPL-2.0
"""Devices on the kinds of interfaces and in the namespaces that people use."""

import fcntl
import os
import select
import struct
import threading
from contextlib import ExitStack, contextmanager

import pytest
from flows import assert_cm_connects, assert_data_flows

from harness.lab import networks, wireguard
from harness.lab.networks import GUEST
from harness.lab.node import Node
from harness.lab.programs import exchange, on_tcp
from harness.lab.waiting import SLOWNESS, wait_for

TUNSETIFF = 0x400454CA
IFF_TUN_WITHOUT_INFORMATION = 0x1001
A = Node("a", device="rxea", netdev="top", number=1)
B = Node("b", device="rxeb", netdev="top", number=2)


@contextmanager
def linked():
    """Namespaces a and b, each with an interface `low` that leads to the other."""
    with networks.namespace("a"), networks.namespace("b"):
        GUEST.ip("link add low netns a type veth peer name low netns b")
        yield


STACKS = {
    "macvlan": ["link add top link low type macvlan mode bridge", "link set low up"],
    "ipvlan": ["link add top link low type ipvlan mode l2", "link set low up"],
    "ipvlan_on_vlan": [
        "link set low up",
        "link add tagged link low up type vlan id 7",
        "link add top link tagged type ipvlan mode l2",
    ],
    "vxlan": [
        "link set low up",
        "address add 198.51.100.{near}/24 dev low",
        "link add top type vxlan id 7 remote 198.51.100.{far} dstport 4789",
    ],
    "bridge": ["link add top type bridge", "link set low up master top"],
    "bond": ["link add top type bond mode active-backup", "link set low master top"],
}


@pytest.mark.parametrize("kind", STACKS)
def test_a_device_on_a_stacked_interface(kind):
    with linked():
        for node, other in (A, B), (B, A):
            node.ip(*(step.format(near=node.number, far=other.number) for step in STACKS[kind]))
        with networks.devices(A, B):
            assert_cm_connects(A, B)
            assert_data_flows(A, B, version=6)


def test_the_addresses_of_a_vlan_belong_to_the_device_below():
    with linked(), ExitStack() as stack:
        for node in A, B:
            node.ip("link set low up", "link add top link low type vlan id 7")
            node.run("rdma", "link", "add", node.device, "type", "rxe", "netdev", "low")
            stack.callback(node.delete_device)
            node.add_addresses()
        for node in A, B:
            node.wait_until_usable()
        assert_cm_connects(A, B)
        assert_data_flows(A, B, version=6)


@pytest.mark.parametrize("checksums", ["on", "off"])
def test_a_device_in_a_vrf(checksums):
    """A packet whose checksum the interface has not verified comes by way of UDP."""
    with linked():
        A.ip("link add blue up type vrf table 7", "link set low master blue")
        for node in A, B:
            node.ip("link set low name top")
            node.run("ethtool", "--features", "top", "rx", checksums, "tx", checksums)
        with networks.devices(A, B):
            assert_cm_connects(A, B, version=4)
            # Without its source address, rdma_cm would look for a route outside the VRF.
            assert_cm_connects(B, A, version=6, source=A.ipv6)


def test_a_dummy_interface_carries_local_traffic():
    with networks.namespace("a"):
        A.ip("link add top type dummy")
        with networks.devices(A):
            assert_cm_connects(A, A)


@contextmanager
def tunnel():
    """TUN interfaces in a and b, and a thread that passes packets between them, as a VPN does."""
    ends = []
    for node in A, B:
        with node.entered():
            ends.append(os.open("/dev/net/tun", os.O_RDWR))
        fcntl.ioctl(
            ends[-1], TUNSETIFF, struct.pack("16sH22x", b"top", IFF_TUN_WITHOUT_INFORMATION)
        )
    stop = threading.Event()

    def relay():
        while not stop.is_set():
            for end in select.select(ends, [], [], 0.1)[0]:
                os.writev(sum(ends) - end, [os.read(end, 1 << 16)])

    thread = threading.Thread(target=relay)
    try:
        yield thread.start
    finally:
        stop.set()
        if thread.ident:
            thread.join()
        for end in ends:
            os.close(end)


def test_a_tun_interface():
    GUEST.run("modprobe", "tun")
    with networks.namespace("a"), networks.namespace("b"), tunnel() as start:
        for node in A, B:
            node.ip("link set top up")
        start()
        with networks.devices(A, B):
            assert_cm_connects(A, B)


def test_wireguard_with_addresses_that_come_after_the_device():
    with linked(), ExitStack() as stack:
        for node in A, B:
            node.ip(
                "link set low up",
                f"address add 198.51.100.{node.number}/24 dev low",
                "link add top type wireguard",
            )
        wireguard.join({node: f"198.51.100.{node.number}" for node in (A, B)})
        for node in A, B:
            node.add_device()
            stack.callback(node.delete_device)
        # One family at a time, since either would bring in the addresses of both.
        for version, prefix in (4, 24), (6, 64):
            for node in A, B:
                address = node.address(version)
                node.ip("link set top up", f"address add {address}/{prefix} dev top")
                wait_for(lambda n=node, gid=address: gid in n.gids(), f"a GID for {address}")
            assert_cm_connects(A, B, version)


def test_a_container_uses_the_hosts_device_through_a_macvlan():
    with networks.pair() as (host, far), networks.namespace("c"):
        inside = Node("c", device=host.device, netdev="top", number=3)
        host.ip(f"link add top link {host.netdev} netns c type macvlan mode bridge")
        inside.add_addresses()
        inside.wait_until_usable()
        assert_data_flows(far, inside)


def test_a_namespace_goes_after_an_interface_has_left_it():
    """The IPv6 routes that were used there belong to the namespace."""
    with networks.pair() as (host, far):
        with networks.namespace("c"):
            inside = Node("c", device=host.device, netdev="top", number=3)
            host.ip(f"link add top link {host.netdev} netns c type macvlan mode bridge")
            inside.add_addresses()
            inside.wait_until_usable()
            assert_data_flows(far, inside, version=6)
            inside.ip("link add last type veth peer name witness netns b")
            GUEST.shell("ip -n c link set top netns a", "ip netns delete c")
        wait_for(lambda: "witness" not in far.run("ip", "link", "show"), "the namespace to go")
        assert_data_flows(far, host, version=6)


def test_a_firewall_that_tracks_connections_learns_of_ours():
    with linked():
        for node in A, B:
            node.ip("link set low name top")
        rule = "udp dport 4791 ct state new counter"
        B.run(
            "nft",
            f"table inet wall {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}",
        )
        with networks.devices(A, B):
            assert_cm_connects(A, B)
        # A flow in each direction, since both end at the port.
        assert B.run("cat", "/proc/sys/net/netfilter/nf_conntrack_count") == "2\n"


def test_exclusive_namespaces():
    with networks.exclusive_mode(), linked():
        for node in A, B:
            node.ip("link set low name top")
        with networks.devices(A, B):
            assert "rxe" not in GUEST.run("rdma", "link", "show")
            assert B.device not in A.run("rdma", "link", "show")
            assert_cm_connects(A, B)


def test_late_addresses_fill_the_gid_table_and_work():
    with networks.pair() as (a, b):
        size = len(a.run("ls", f"/sys/class/infiniband/{a.device}/ports/1/gids").split())
        addresses = [f"10.0.{n // 250}.{n % 250 + 1}" for n in range(size - len(a.gids()))]
        a.ip(*(f"address add {address}/32 dev {a.netdev}" for address in addresses))
        b.ip(f"route add 10.0.0.0/16 dev {b.netdev}")

        def last_gid():
            return a.run("cat", f"/sys/class/infiniband/{a.device}/ports/1/gids/{size - 1}")

        wait_for(lambda: "ffff" in last_gid(), "the last GID", 60)
        server = ["ibv_rc_pingpong", "-d", a.device, "-g", size - 1, "-n", 5]
        client = ["ibv_rc_pingpong", "-d", b.device, "-g", b.gid_index(), "-n", 5, a.ipv4]
        assert "5 iters" in exchange((a, server), (b, client), on_tcp(18515)).client
        assert_cm_connects(a, b, address=addresses[-1])


def test_a_short_outage_is_ridden_out():
    with networks.bridged_pair() as (a, b):
        options = ["-s", 4096, "-D", 4 * SLOWNESS, "-u", 17, "-F"]

        def command(node):
            return ["ib_write_bw", "-d", node.device, "-x", node.gid_index(), *options]

        def outage():
            wait_for(lambda: b.counters()["sent_pkts"] > 500, "traffic")
            GUEST.shell("ip link set pb down", "sleep 0.5", "ip link set pb up")

        thread = threading.Thread(target=outage)
        thread.start()
        exchange((a, command(a)), (b, [*command(b), a.ipv4]), on_tcp(18515))
        thread.join()
        counters = b.counters()
        assert counters["link_downed"] == 1
        assert counters["local_ack_timeout_err"] + counters["tail_loss_probes"] > 0
