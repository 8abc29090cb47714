# SPDX-License-Identifier: GPL-2.0
"""Connections outlive whatever makes ib_core move their address to another GID index."""

import pytest
from flows import endpoints
from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import RC, UD
from verbs.support.requests import write
from verbs.support.waiting import eventually

from harness.lab import networks
from harness.lab.networks import GUEST
from harness.lab.node import Node
from harness.lab.waiting import wait_for

A = Node("a", device="rxea", netdev="va", number=1)
B = Node("b", device="rxeb", netdev="vb", number=2)
#: Retries after 2.1 s, and for longer each time.
PERSISTENT = Path(timeout=19)

CHANGES = {
    "failover": ["link set va type bond active_slave a1"],
    "new_mac": ["link set va address 02:00:00:00:00:77"],
    "readdition": [
        f"address delete {A.ipv4}/24 dev va",
        f"address delete {A.ipv6}/64 dev va",
        f"address add {A.ipv4}/24 dev va",
        f"address add {A.ipv6}/64 dev va nodad",
    ],
}


@pytest.fixture(scope="module")
def bonded():
    """`A` on a bond of two links, which lead to the ports of the bridge that `B` is on."""
    with networks.namespace("a"), networks.namespace("b"):
        A.ip("link add va type bond mode active-backup")
        B.ip("link add vb address 02:00:00:00:00:02 type bridge")
        for link in range(2):
            GUEST.ip(f"link add a{link} netns a type veth peer name b{link} netns b")
            A.ip(f"link set a{link} master va")
            B.ip(f"link set b{link} up master vb")
        with networks.devices(A, B):
            yield


@pytest.fixture
def ends(bonded):
    A.wait_until_usable()
    with endpoints(A, B) as opened:
        yield opened


@pytest.mark.parametrize("change", CHANGES)
def test_qps_follow_their_address(ends, change):
    a, b = ends
    pairs = [connect(a, b, kind, Path(ip=version)) for kind in (RC, UD) for version in (4, 6)]
    old = {A.address(version): index for version, index in a.device.gid_index.items()}

    def moved():
        gids = A.gids()
        return all(gids.get(address, index) != index for address, index in old.items())

    A.ip(*CHANGES[change])
    wait_for(moved, "the addresses to come back at other indices")
    # As it would in time, or on a gratuitous ARP.
    B.ip("neighbour flush dev vb")

    for near, far in pairs:
        assert carries_data(near, far)
        assert carries_data(far, near)


def test_a_request_waits_for_its_address_and_takes_no_other_vlans(ends):
    a, b = ends
    near, _ = connect(a, b, path=PERSISTENT)
    source, target = a.noise(8), b.zeroes(8)
    A.ip("link add va.7 link va up type vlan id 7", f"address delete {A.ipv4}/24 dev va")
    wait_for(lambda: A.ipv4 not in A.gids(), "the GID to go")
    A.ip(f"address add {A.ipv4}/24 dev va.7")
    wait_for(lambda: A.ipv4 in A.gids(), "the VLAN's GID")
    unsent = a.device.counter("send_err")

    try:
        near.post(write(target, source))
        eventually(lambda: a.device.counter("send_err") > unsent, "the packet to be dropped")
    finally:
        A.ip("link delete va.7", f"address add {A.ipv4}/24 dev va")

    near.send_cq.successes(1, timeout=60)
    assert target.holds(source)
