# SPDX-License-Identifier: GPL-2.0
"""Datagrams that wait for a dead peer's link address hold up no others, and are bounded.

On the instruction clock, where a busy host cannot cause a delay.
"""

import time
from contextlib import contextmanager

import pytest

from verbs.support.connection import Path, connect
from verbs.support.constants import GRH, UD
from verbs.support.requests import send

pytestmark = [
    pytest.mark.guest(icount=True),
    pytest.mark.parametrize("devices", ["bridged"], indirect=True),
]

SIZE = 4096
#: More than the kernel keeps for one neighbour.
FLOOD = 64


@contextmanager
def dead_peers(qp, count, ip=4):
    """Gives destinations that could be reached when their address handles were made."""
    node = qp.endpoint.node
    addresses = [{4: "192.0.2.{}", 6: "2001:db8::{}"}[ip].format(10 + n) for n in range(count)]
    known = f"lladdr 02:00:00:00:00:01 dev {node.netdev}"
    node.ip(*(f"neighbour replace {address} {known}" for address in addresses))
    peers = [qp.partner._replace(ah=qp.endpoint.ah(address)) for address in addresses]
    node.ip(*(f"neighbour delete {address} dev {node.netdev}" for address in addresses))
    try:
        yield peers
    finally:
        node.ip(f"neighbour flush dev {node.netdev}")


@pytest.mark.parametrize("ip", [4, 6])
@pytest.mark.parametrize("resolved", [True, False], ids=["known", "not yet resolved"])
@pytest.mark.parametrize("dead", [3, 16])
def test_a_live_peer_does_not_wait(a, b, ip, resolved, dead):
    near, far = connect(a, b, UD, Path(ip=ip))
    data, target = a.noise(SIZE), b.zeroes(GRH + SIZE)
    far.receive(target)
    with dead_peers(near, dead, ip) as peers:
        if not resolved:
            a.node.ip(f"neighbour flush to {b.node.address(ip)}")
        # Each round is a post, which must not wait either.
        for round in [*[peers] * FLOOD, [near.partner]]:
            start = time.monotonic()
            near.run(*(send(data, to=peer) for peer in round))
            assert time.monotonic() - start < 0.05
        far.received()
        assert time.monotonic() - start < 0.05
    assert target.part(GRH).holds(data)


def test_what_waits_for_dead_peers_is_bounded(a, b):
    near, _ = connect(a, b, UD, depth=256)
    data = a.noise(SIZE)
    with dead_peers(near, 240) as peers:
        before, refused = a.device.counter("sent_pkts"), a.device.counter("send_err")
        # Batches, so that the first for each peer would alone add up to 3.75 MiB.
        for peer in peers:
            near.run(*[send(data, to=peer)] * 4)
        queued = a.device.counter("sent_pkts") - before
        assert a.device.counter("send_err") - refused == 4 * len(peers) - queued
    # A batch may pass the limit of 1 MiB, and the QP's first is not counted towards it.
    assert 0 < queued <= (1 << 20) // SIZE + 2 * 4
