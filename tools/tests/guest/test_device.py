# SPDX-License-Identifier: GPL-2.0
"""The life of a device: creation, its netdev's changes, and every way of removing it."""

import json
import re
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from flows import assert_data_flows

from harness.lab import networks
from harness.lab.networks import GUEST, device_exists
from harness.lab.node import Node
from harness.lab.process import ProgramError
from harness.lab.programs import on_tcp, serve
from harness.lab.waiting import wait_for

ROCE_PORT = 4791
ON_PORT = on_tcp(18515)


@pytest.fixture
def node():
    """Like `single`, but for one test, which may destroy it."""
    with networks.single() as node:
        yield node


@pytest.fixture
def nodes():
    """Like `pair`, but for one test, which may destroy it."""
    with networks.pair() as nodes:
        yield nodes


@pytest.fixture
def driver_restored():
    yield
    GUEST.run("modprobe", "rdma_rxe")


def wait_until_gone(*nodes):
    wait_for(lambda: not any(device_exists(node.device) for node in nodes), "the devices to go")


def links():
    """Each RDMA device, with its netdev."""
    shown = json.loads(GUEST.run("rdma", "-j", "link", "show"))
    return {link["ifname"]: link["netdev"] for link in shown}


def roce_sockets(host):
    return host.run("ss", "-Hlun", f"sport = :{ROCE_PORT}").splitlines()


def active_mtu(node):
    return int(re.search(r"active_mtu:\s+(\d+)", node.run("ibv_devinfo", "-d", node.device))[1])


def test_add_delete_and_add_again(node):
    assert links() == {"rxe0": "v0"}
    assert_data_flows(node, node)

    node.delete_device()
    assert links() == {}

    node.add_device()
    node.wait_until_usable()
    assert_data_flows(node, node)


@pytest.mark.parametrize(
    ("name", "netdev"),
    [("rxe1", "v1.7"), ("rxe1", "v0"), ("rxe0", "v1"), ("rxe1", "absent")],
    ids=["vlan", "netdev_taken", "name_taken", "no_such_netdev"],
)
def test_bad_add_is_refused_and_harms_nothing(node, name, netdev):
    GUEST.ip("link add link v1 name v1.7 up type vlan id 7")

    with pytest.raises(ProgramError, match="ended with status"):
        GUEST.run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev)

    assert links() == {"rxe0": "v0"}
    assert_data_flows(node, node)
    node.delete_device()
    wait_for(lambda: not roce_sockets(node), "the port to close")


def test_device_goes_with_its_netdev(node):
    node.ip("link delete v0")

    wait_until_gone(node)
    wait_for(lambda: not roce_sockets(node), "the port to close")


def test_device_goes_with_its_namespace(nodes):
    GUEST.run("ip", "netns", "delete", "a")

    # The other device's netdev is the other end of the same veth.
    wait_until_gone(*nodes)


def test_active_mtu_follows_the_netdev(node):
    for netdev_mtu, path_mtu in [(9000, 4096), (4096, 2048), (1500, 1024), (1024, 512), (500, 256)]:
        node.ip(f"link set v0 mtu {netdev_mtu}")
        wait_for(lambda mtu=path_mtu: active_mtu(node) == mtu, f"a path MTU of {path_mtu}")


def test_port_follows_the_netdev(nodes):
    a, b = nodes
    a.ip("link set va down")
    wait_for(lambda: a.state() == "DOWN", "the port to follow its netdev")
    wait_for(lambda: b.state() == "DOWN", "the other port to lose its carrier")

    # Going down dropped the IPv6 address.
    a.ip("link set va up", f"address add {a.ipv6}/64 dev va nodad")
    for node in nodes:
        node.wait_until_usable()
    assert_data_flows(a, b)


@pytest.mark.parametrize("version", [4, 6])
def test_gid_follows_its_address(nodes, version):
    a, b = nodes
    address = f"{a.ipv4}/24 dev va" if version == 4 else f"{a.ipv6}/64 dev va nodad"

    a.ip(f"address delete {address}")
    wait_for(lambda: a.address(version) not in a.gids(), "the GID to go")

    a.ip(f"address add {address}")
    a.wait_until_usable()
    assert_data_flows(a, b, version)


def test_several_devices_share_a_namespace():
    with networks.namespace("a") as a, networks.namespace("b"), networks.veth("spare", "v1"):
        GUEST.ip("link add va netns a type veth peer name vb netns b", "link set spare netns a")
        kept = Node("a", device="rxea", netdev="va", number=1)
        far = Node("b", device="rxeb", netdev="vb", number=2)
        # The first device is the one that opens the namespace's sockets.
        a.run("rdma", "link", "add", "first", "type", "rxe", "netdev", "spare")
        with networks.devices(kept, far):
            assert_data_flows(kept, far)

            a.run("rdma", "link", "delete", "first")
            assert_data_flows(kept, far)
            assert_data_flows(kept, far, version=6)


def test_port_is_open_only_while_a_device_exists(nodes):
    a, b = nodes
    assert roce_sockets(a)
    assert not roce_sockets(GUEST)

    a.delete_device()

    wait_for(lambda: not roce_sockets(a), "the port to close")
    assert roce_sockets(b)


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6], ids=["4", "6"])
def test_add_is_refused_while_the_port_is_taken(family):
    node = Node("a", device="rxea", netdev="va", number=1)
    with networks.namespace("a"), networks.veth("va", "vb"):
        GUEST.ip("link set va netns a")
        with node.entered(), socket.socket(family, socket.SOCK_DGRAM) as squatter:
            if family == socket.AF_INET6:
                squatter.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            squatter.bind(("", ROCE_PORT))

            with pytest.raises(ProgramError, match="Address already in use"):
                node.add_device()

            assert not device_exists(node.device)
            wait_for(lambda: len(roce_sockets(node)) == 1, "the other family's socket to close")

        with networks.devices(node):
            assert_data_flows(node, node)


@contextmanager
def traffic(receiver, sender):
    """Endless writes, by programs outside both namespaces so that they keep neither alive."""

    def command(node):
        return ["ib_write_bw", "-d", node.device, "-x", node.gid_index(), "-q", 4, "-D", 600, "-F"]

    with ExitStack() as stack:
        stack.enter_context(serve(GUEST, command(receiver), ON_PORT))
        stack.enter_context(GUEST.start(*command(sender), "127.0.0.1"))
        wait_for(lambda: receiver.counters()["rcvd_pkts"] > 1000, "traffic")
        yield


REMOVALS = {
    "link": lambda node: node.delete_device(),
    "netdev": lambda node: node.ip(f"link delete {node.netdev}"),
    "namespace": lambda node: GUEST.run("ip", "netns", "delete", node.namespace),
}


@pytest.mark.parametrize("side", ["sender", "receiver"])
@pytest.mark.parametrize("removal", REMOVALS)
def test_removal_under_traffic(nodes, removal, side):
    receiver, sender = nodes
    removed = sender if side == "sender" else receiver

    with traffic(receiver, sender):
        REMOVALS[removal](removed)
        wait_until_gone(removed)


@pytest.mark.usefixtures("driver_restored")
@pytest.mark.parametrize("busy", [False, True], ids=["idle", "under_traffic"])
def test_unload_and_reload_with_devices_present(nodes, busy):
    with ExitStack() as stack:
        if busy:
            stack.enter_context(traffic(*nodes))
        GUEST.run("rmmod", "rdma_rxe")
        assert links() == {}
        assert not any(roce_sockets(node) for node in nodes)

    GUEST.run("modprobe", "rdma_rxe")
    GUEST.run("assert-driver")
    for node in nodes:
        node.add_device()
        node.wait_until_usable()
    assert_data_flows(*nodes)


@pytest.mark.usefixtures("driver_restored")
def test_link_add_loads_the_driver():
    # The guest's module index was made for the C driver, so look at the file itself too.
    assert "rdma-link-rxe" in GUEST.run("modinfo", "--field", "alias", "rdma_rxe").split()
    GUEST.run("rmmod", "rdma_rxe")
    assert not Path("/sys/module/rdma_rxe").exists()

    with networks.single():
        GUEST.run("assert-driver")
