# SPDX-License-Identifier: GPL-2.0
"""Datagrams to a group."""

import errno

import pytest

from verbs.support.connection import QKEY, connect
from verbs.support.constants import GRH, UD
from verbs.support.device import gid
from verbs.support.libibverbs import check, lib, refused
from verbs.support.requests import Destination, send

GROUPS = pytest.mark.parametrize("group", ["239.1.2.3", "ff0e::1:203"])
ALL_MEMBERS = 0xFFFFFF
IGMP, HOP_BY_HOP = 2, 0


def memberships(endpoint):
    """The IP groups and link-layer filters of its netdev."""
    return endpoint.node.run("ip", "maddress", "show", "dev", endpoint.node.netdev)


@GROUPS
def test_every_member_gets_a_copy_until_it_leaves(a, b, group):
    (sender, first), (neighbour, second), (_, outsider) = (connect(a, b, UD) for _ in range(3))
    members, source = [first, second, neighbour], a.noise(100)
    request = send(source, to=Destination(a.ah(group), ALL_MEMBERS, QKEY))
    outsider.receive(b.zeroes(GRH + 100))
    for qp in members * 2:
        qp.attach(group)
    targets = [qp.endpoint.zeroes(GRH + 100) for qp in members]
    for qp, target in zip(members * 2, targets * 2, strict=True):
        qp.receive(target)

    sender.run(request)
    assert [qp.received().source_qpn for qp in members] == [sender.number] * 3
    assert all(target.part(GRH).holds(source) for target in targets)

    first.detach(group)
    sender.run(request)
    second.received()
    assert first.receive_cq.stays_empty()
    assert outsider.receive_cq.poll() == second.receive_cq.poll() == []


@GROUPS
def test_a_join_is_announced_and_leaves_nothing_behind(a, b, tap, group):
    before, qp = memberships(b), connect(a, b, UD)[1]
    qp.attach(group)
    address = gid(group) if ":" in group else gid(group)[12:]
    tap.next(lambda packet: packet.protocol in (IGMP, HOP_BY_HOP) and address in packet.payload)
    assert group in memberships(b)

    qp.destroy()
    assert memberships(b) == before


def test_a_group_has_as_many_members_as_advertised(b):
    *members, last = (b.qp(UD, depth=1) for _ in range(b.limits.max_mcast_qp_attach + 1))
    for qp in members:
        qp.attach("239.1.2.3")
    with refused(errno.ENOMEM):
        last.attach("239.1.2.3")
    with refused(errno.EINVAL):
        check(lib.ibv_detach_mcast(last.pointer, gid("239.1.2.3"), 0))
