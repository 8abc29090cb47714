# SPDX-License-Identifier: GPL-2.0
"""A container with a device of its own, on an interface whose parent has one too."""

from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

import pytest
from flows import assert_cm_connects, endpoints
from verbs.support.connection import QKEY, carries_data, connect
from verbs.support.constants import GRH, UD
from verbs.support.requests import Destination, send

from harness.lab import networks
from harness.lab.node import Node
from harness.lab.waiting import wait_for

INSIDE = Node("c", device="rxec", netdev="top", number=3)
ALL_MEMBERS = 0xFFFFFF


@contextmanager
def container(kind="macvlan mode bridge"):
    """The host and a far node, and the interface of `INSIDE` on the host's."""
    with networks.pair() as (host, far), networks.namespace("c"):
        host.ip(f"link add top link {host.netdev} netns c type {kind}")
        yield host, far


def through(host):
    """The container as a user of the host's device."""
    return replace(INSIDE, device=host.device)


@contextmanager
def own_device(host):
    """The device of `INSIDE`, once the host's has given up the container's addresses."""
    INSIDE.add_device()
    with ExitStack() as stack:
        stack.callback(INSIDE.delete_device)
        INSIDE.wait_until_usable()
        addresses = {INSIDE.ipv4, INSIDE.ipv6}
        if host.device in INSIDE.run("rdma", "dev", "show"):
            wait_for(lambda: not addresses & through(host).gids().keys(), "the host's GIDs to go")
        yield


@pytest.mark.parametrize("mode", ["shared", "exclusive"])
def test_rdma_cm_uses_the_containers_device(mode):
    with (
        networks.exclusive_mode() if mode == "exclusive" else nullcontext(),
        container() as (host, far),
    ):
        INSIDE.add_addresses()
        with own_device(host):
            assert_cm_connects(INSIDE, far)
            assert_cm_connects(far, INSIDE, version=6)

            assert host.counters()["rcvd_pkts"] == host.counters()["sent_pkts"] == 0
            assert_cm_connects(host, far)


def test_the_hosts_device_has_the_addresses_only_while_the_container_has_none():
    with container() as (host, far):
        guest = through(host)
        guest.add_addresses()
        guest.wait_until_usable()
        with endpoints(guest, far) as (a, b):
            early = connect(a, b)

            with own_device(host):
                assert carries_data(*early)
                assert carries_data(*reversed(early))
                INSIDE.ip("address add 192.0.2.33/24 dev top")
                wait_for(lambda: "192.0.2.33" in INSIDE.gids(), "the new GID")
                wait_for(lambda: "192.0.2.33" not in guest.gids(), "the host to give it up")

            guest.wait_until_usable()
            assert carries_data(*early)


def test_a_container_that_has_only_a_vlan_interface():
    with networks.exclusive_mode(), networks.pair() as (host, far), networks.namespace("c"):
        host.ip(f"link add tagged link {host.netdev} netns c type vlan id 7")
        INSIDE.ip("link set tagged up", "link add top link tagged type macvlan mode bridge")
        # The far side uses the other way: the device below its VLAN.
        far.ip(
            f"link add tagged link {far.netdev} up type vlan id 7",
            f"address flush dev {far.netdev} scope global",
        )
        wait_for(lambda: far.ipv4 not in far.gids(), "the untagged GID to go")
        tagged = replace(far, netdev="tagged")
        tagged.add_addresses()
        INSIDE.add_addresses()
        with own_device(host):
            tagged.wait_until_usable()
            assert_cm_connects(INSIDE, tagged)


def test_an_ipvlan_that_passes_the_hosts_firewall_hooks():
    with container("ipvlan mode l3s") as (host, far):
        # Of two hooks with the same priority, the younger is called first.
        host.delete_device()
        host.add_device()
        # Nothing answers ARP in this mode.
        mac = host.run("cat", f"/sys/class/net/{host.netdev}/address").strip()
        far.ip(f"neighbour add {INSIDE.ipv4} lladdr {mac} dev {far.netdev}")
        INSIDE.add_addresses()
        with own_device(host):
            assert_cm_connects(INSIDE, far)


@pytest.mark.parametrize("group", ["239.1.2.3", "ff0e::1:203"])
def test_multicast_reaches_each_device_once(group):
    with container() as (host, far):
        INSIDE.add_addresses()
        with own_device(host), endpoints(far, host, INSIDE) as (source, *ends):
            members = [connect(end, end, UD)[0] for end in ends]
            for qp in members:
                qp.attach(group)
                for _ in range(2):
                    qp.receive(qp.endpoint.zeroes(GRH + 8))

            sender, to = connect(source, source, UD)[0], source.ah(group)
            sender.run(send(source.noise(8), to=Destination(to, ALL_MEMBERS, QKEY)))

            assert [qp.received().source_qpn for qp in members] == [sender.number] * 2
            assert all(qp.receive_cq.stays_empty() for qp in members)
