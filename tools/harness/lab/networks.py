# SPDX-License-Identifier: GPL-2.0
"""The networks that tests and benchmarks run on. Each is taken down on leaving its block."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.lab.node import Host, Node
from harness.lab.peer import PeerProcess
from harness.lab.waiting import wait_for

#: The first namespace of this guest.
GUEST = Host()

_FORWARDING = "3\n"


class Pair(NamedTuple):
    """Two nodes that reach each other."""

    a: Node
    b: Node

    @contextmanager
    def mtu(self, size: int) -> Iterator[None]:
        """Gives both netdevs another MTU."""
        previous = self.a.run("cat", f"/sys/class/net/{self.a.netdev}/mtu").strip()
        try:
            for node in self:
                node.ip(f"link set {node.netdev} mtu {size}")
            yield
        finally:
            for node in self:
                node.ip(f"link set {node.netdev} mtu {previous}")


def device_exists(name: str) -> bool:
    """Whether this guest has an RDMA device called `name`."""
    return Path("/sys/class/infiniband", name).exists()


@contextmanager
def namespace(name: str) -> Iterator[Host]:
    """A new network namespace."""
    GUEST.run("ip", "netns", "add", name)
    try:
        yield Host(name)
    finally:
        if Path("/run/netns", name).exists():
            GUEST.run("ip", "netns", "delete", name)


@contextmanager
def exclusive_mode() -> Iterator[None]:
    """The mode in which an RDMA device is seen only in its own namespace."""
    _set_namespace_mode("exclusive")
    try:
        yield
    finally:
        _set_namespace_mode("shared")


@contextmanager
def veth(name: str, peer: str) -> Iterator[None]:
    """Two joined netdevs in the first namespace, of which `peer` is up."""
    GUEST.ip(f"link add {name} type veth peer name {peer}", f"link set {peer} up")
    try:
        yield
    finally:
        if Path("/sys/class/net", peer).exists():
            GUEST.ip(f"link delete {peer}")


@contextmanager
def devices(*nodes: Node) -> Iterator[None]:
    """The addresses and rxe devices of `nodes`, whose netdevs exist."""
    with ExitStack() as stack:
        for node in nodes:
            stack.callback(_remove_device, node)
            node.bring_up()
        for node in nodes:
            node.wait_until_usable()
        yield


@contextmanager
def single() -> Iterator[Node]:
    """rxe0 on v0, in the first namespace."""
    node = Node(device="rxe0", netdev="v0", number=1)
    with veth("v0", "v1"), devices(node):
        yield node


@contextmanager
def pair(mtu: int = 1500) -> Iterator[Pair]:
    """rxea and rxeb in namespaces a and b, joined by a veth, which passes GSO batches whole."""
    nodes = _namespaced_pair()
    with namespace("a"), namespace("b"):
        GUEST.ip(f"link add va netns a mtu {mtu} type veth peer name vb netns b mtu {mtu}")
        with devices(*nodes):
            yield nodes


@contextmanager
def bridged_pair(mtu: int = 1500) -> Iterator[Pair]:
    """As `pair`, but through a bridge whose ports pa and pb see single packets, as a wire does."""
    nodes = _namespaced_pair()
    with namespace("a"), namespace("b"), ExitStack() as stack:
        GUEST.ip("link add br0 up type bridge")
        stack.callback(GUEST.ip, "link delete br0")
        for node in nodes:
            port = f"p{node.namespace}"
            stack.enter_context(veth(node.netdev, port))
            GUEST.ip(
                f"link set {node.netdev} mtu {mtu} netns {node.namespace}",
                f"link set {port} mtu {mtu} master br0",
            )
            no_batches = ("tso", "off", "tx-udp-segmentation", "off")
            GUEST.run("ethtool", "--features", port, *no_batches, "gso", "off")
            node.run("ethtool", "--features", node.netdev, *no_batches, "gro", "on")
        with devices(*nodes):
            # The bridge learns of a port's carrier up to a second late.
            states = [Path(f"/sys/class/net/p{node.namespace}/brport/state") for node in nodes]
            wait_for(lambda: {each.read_text() for each in states} == {_FORWARDING}, "the bridge")
            yield nodes


@contextmanager
def impaired(port: str, rule: str) -> Iterator[None]:
    """Puts netem on a port of `bridged_pair`'s bridge."""
    GUEST.run("tc", "qdisc", "add", "dev", port, "root", "netem", "limit", 20000, *rule.split())
    try:
        yield
    finally:
        GUEST.run("tc", "qdisc", "delete", "dev", port, "root")
        # A resolution whose last request was lost would fail the next connection with ETIMEDOUT.
        for node in _namespaced_pair():
            node.ip(f"neighbour flush dev {node.netdev}")


@contextmanager
def two_guests() -> Iterator[Pair]:
    """rxea in this guest and rxeb in its peer, on a link that carries single packets."""
    nodes = Pair(
        Node(device="rxea", netdev="eth0", number=1),
        Node(launch=PeerProcess, device="rxeb", netdev="eth0", number=2),
    )
    with ExitStack() as stack:
        for node in nodes:
            stack.callback(node.ip, "address flush dev eth0", "link set eth0 down")
        with devices(*nodes):
            yield nodes


def _set_namespace_mode(mode: str) -> None:
    """Only possible while no other namespace exists, and deleted ones take a while to go."""

    def switched() -> bool:
        with GUEST.start("rdma", "system", "set", "netns", mode) as change:
            return change.status(60) == 0

    wait_for(switched, f"the {mode} mode")


def _namespaced_pair() -> Pair:
    return Pair(
        Node("a", device="rxea", netdev="va", number=1),
        Node("b", device="rxeb", netdev="vb", number=2),
    )


def _remove_device(node: Node) -> None:
    """Deletes the device, unless the test has done so or has deleted its namespace."""
    if node.namespace is None or Path("/run/netns", node.namespace).exists():
        with node.start("rdma", "link", "delete", node.device) as deletion:
            deletion.status(60)
    wait_for(lambda: not device_exists(node.device), f"{node.device} to go")
