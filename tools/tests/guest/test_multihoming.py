# SPDX-License-Identifier: GPL-2.0
"""Packets that arrive on another interface than the one that has their address."""

import pytest
from flows import assert_cm_connects, endpoints
from verbs.support.connection import QKEY, Path, carries_data, connect
from verbs.support.constants import GRH, RC, UD
from verbs.support.requests import Destination, send
from verbs.support.waiting import eventually

from harness.lab import networks
from harness.lab.networks import GUEST
from harness.lab.waiting import wait_for

MAC = "02:00:00:00:00:22"
LINK_LOCAL = "fe80::2"


@pytest.fixture(scope="module")
def nodes(bridged_pair):
    """All that a sends to b arrives on b's second interface, which has no device."""
    a, b = bridged_pair
    with networks.veth("side", "pside"):
        GUEST.ip("link set pside master br0", f"link set side address {MAC} netns b")
        b.shell("sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.side.rp_filter=0")
        b.ip("link set side up")
        for address in b.ipv4, b.ipv6, LINK_LOCAL:
            a.ip(f"neighbour replace {address} lladdr {MAC} dev {a.netdev}")
        wait_for(
            lambda: "state forwarding" in GUEST.shell("bridge link show dev pside"), "the port"
        )
        yield a, b


def test_rdma_cm_connects(nodes):
    assert_cm_connects(*reversed(nodes))


@pytest.mark.parametrize("transport", [RC, UD], ids=["RC", "UD"])
@pytest.mark.parametrize("version", [4, 6])
def test_data_arrives(nodes, transport, version):
    with endpoints(*nodes) as (a, b):
        assert carries_data(*connect(a, b, transport, Path(ip=version)))


def test_a_link_local_address_is_only_for_its_own_link(nodes):
    """Here both interfaces have it, so IPv6 takes the packet."""
    nodes[1].ip(*(f"address add {LINK_LOCAL}/64 dev {name} nodad" for name in ("vb", "side")))
    wait_for(lambda: LINK_LOCAL in nodes[1].gids(), "the GID")
    with endpoints(*nodes) as (a, b):
        near, far = connect(a, b, UD)
        far.receive(b.zeroes(GRH + 8))
        request = send(a.noise(8), to=Destination(a.ah(LINK_LOCAL), far.number, QKEY))
        dropped = b.device.counter("drop_address")

        near.run(request)
        eventually(lambda: b.device.counter("drop_address") > dropped, "the packet to be dropped")

        a.node.ip(f"neighbour replace {LINK_LOCAL} lladdr {b.device.mac} dev {a.node.netdev}")
        near.run(request)
        far.received()
