# SPDX-License-Identifier: GPL-2.0
"""Packets that GRO has merged pass their ICRC, however the sender numbers its IPv4 IDs."""

from contextlib import contextmanager, nullcontext

import pytest

from harness.lab.networks import GUEST
from verbs.support.memory import noise
from verbs.support.shaping import plugged
from verbs.support.wire import (
    Op,
    ScriptedPeer,
    Tap,
    ip_packet,
    transport_packet,
    with_udp_checksum,
)

# A veth gives GRO only the packets of a netdev that does not send batches.
pytestmark = pytest.mark.parametrize("devices", ["bridged"], indirect=True)

MTU = 1024
OPCODES = [Op.SEND_FIRST, *[Op.SEND_MIDDLE] * 4, Op.SEND_LAST]
FIRST_ID = 0xFFFD
STEPS = pytest.mark.parametrize("step", [0, 1], ids=["constant", "rising"])


def message(peer, data):
    """The transport packets of a SEND."""
    return [
        transport_packet(opcode, peer.qp.number, peer.psn + index, data[index * MTU :][:MTU])
        for index, opcode in enumerate(OPCODES)
    ]


def arrive_merged(a, b, payloads, step):
    """Sends packets whose IDs are `step` apart, so that GRO makes one batch of them."""
    with Tap(a, b) as near, Tap(b, a) as far, plugged(GUEST, "pb") as release:
        for index, payload in enumerate(payloads):
            id = FIRST_ID + index * step & 0xFFFF
            near.inject(with_udp_checksum(ip_packet(a.node.ipv4, b.node.ipv4, payload, id=id)))
        release()
        assert len(far.next().raw) > len(payloads) * MTU


@contextmanager
def tracking_connections(node):
    """The driver then leaves the first batch of a flow to UDP, which splits and renumbers it."""
    chain = "type filter hook input priority 0; ct state new counter"
    node.run("nft", f"table ip tracking {{ chain in {{ {chain}; }}; }}")
    try:
        yield
    finally:
        node.run("nft", "delete table ip tracking")


@STEPS
@pytest.mark.parametrize("split", [False, True], ids=["whole", "split again"])
def test_a_message_arrives(a, b, tap, step, split):
    peer, target = ScriptedPeer(tap, a, b.qp()), b.zeroes(len(OPCODES) * MTU)
    data, drops = noise(target.size), b.device.drops()
    peer.qp.receive(target)

    with tracking_connections(b.node) if split else nullcontext():
        arrive_merged(a, b, message(peer, data), step)

    assert peer.qp.received().size == target.size
    assert target.holds(data)
    assert b.device.drops() == drops


@STEPS
def test_a_batch_may_be_for_two_qps(a, b, tap, step):
    peers, size = [ScriptedPeer(tap, a, b.qp()) for _ in range(2)], len(OPCODES) * MTU
    data, targets = noise(size), [b.zeroes(size) for _ in peers]
    for peer, target in zip(peers, targets, strict=True):
        peer.qp.receive(target)

    arrive_merged(a, b, [payload for peer in peers for payload in message(peer, data)], step)

    for peer, target in zip(peers, targets, strict=True):
        peer.qp.received()
        assert target.holds(data)
