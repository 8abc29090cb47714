# SPDX-License-Identifier: GPL-2.0
"""RC on a link that loses, delays, damages or throttles packets."""

import random
import time
from contextlib import ExitStack

import pytest

from harness.lab.networks import GUEST, impaired
from verbs.support.connection import Path, ack_timeout, connect
from verbs.support.constants import PATH_MTUS, RC, State, Status, With
from verbs.support.requests import NOWHERE, compare_swap, fetch_add, read, send, write
from verbs.support.shaping import statistics

# On a veth, netem would treat a whole batch as one packet.
pytestmark = pytest.mark.parametrize("devices", ["bridged"], indirect=True)

DEPTH = 16


class MixedTraffic:
    """Rounds of assorted requests on one connection, with a model of their effects."""

    def __init__(self, a, b, mtu):
        path = Path(mtu=mtu, psn=0xFFFFC0, timeout=15)
        self.near, self.far = connect(a, b, RC, path)
        self.mtu, self.slot, self.random = mtu, 4 * mtu + 64, random.Random(mtu)
        self.here, self.there = a.zeroes(DEPTH * self.slot), b.zeroes(DEPTH * self.slot)
        self.word, self.atomics = b.zeroes(8), 0

    def start(self):
        self.model = {span: bytearray(span.scramble().load()) for span in (self.here, self.there)}
        self.receives = []
        self.near.post(*(self._request(id)._replace(id=id) for id in range(DEPTH)))

    def check(self):
        assert [done.id for done in self.near.send_cq.successes(DEPTH)] == list(range(DEPTH))
        assert self.receives == [
            (got.id, got.size, got.value if got.flags & With.IMM else None)
            for got in self.far.receive_cq.successes(len(self.receives))
        ]
        assert all(span.holds(contents) for span, contents in self.model.items())
        assert self.word.word() == self.atomics

    def _request(self, id):
        pick = self.random.randrange
        kind = self.random.choice(["send", "write", "read", "atomic"])
        size = max(0, pick(5) * self.mtu + pick(-3, 4))
        start = id * self.slot + pick(56)
        mine, theirs = self.here.part(start, size), self.there.part(start, size)
        if kind == "atomic":
            old, result = self.atomics, self.here.part(start, 8)
            self.atomics += 1
            self.model[self.here][start : start + 8] = old.to_bytes(8, "little")
            if pick(2):
                return fetch_add(self.word, result, 1)
            return compare_swap(self.word, result, old, old + 1)
        if kind == "read":
            self.model[self.here][start : start + size] = theirs.load()
            return read(theirs, mine)
        self.model[self.there][start : start + size] = mine.load()
        imm = self.random.choice([None, pick(1 << 32)])
        if kind == "send" or imm is not None:
            self.far.receive(theirs, id=id)
            self.receives.append((id, size, imm))
        return send(mine, imm=imm) if kind == "send" else write(theirs, mine, imm=imm)


def test_every_byte_arrives_once_and_in_order(a, b):
    with ExitStack() as stack:
        for end, other in ((a, b), (b, a)):
            node = end.node
            # ARP has no checksum, so one damaged reply would misdirect everything.
            entry = f"{other.node.ipv4} dev {node.netdev}"
            node.ip(f"neighbour replace {entry} lladdr {other.device.mac} nud permanent")
            stack.callback(node.ip, f"neighbour delete {entry}")
        flows = [MixedTraffic(a, b, mtu) for mtu in PATH_MTUS]
        for port in ("pa", "pb"):
            stack.enter_context(
                impaired(port, "delay 1ms loss 2% reorder 5% duplicate 2% corrupt 1%")
            )

        for _ in range(15):
            for flow in flows:
                flow.start()
            for flow in flows:
                flow.check()

        assert all(statistics(GUEST, port)["drops"] for port in ("pa", "pb"))
    for flow in flows:
        assert flow.near.send_cq.poll() == flow.far.receive_cq.poll() == []
        assert flow.word.word() == flow.atomics


@pytest.mark.parametrize("retries", [0, 3, 7])
def test_a_silent_peer_uses_up_the_retries(a, b, retries):
    near, _ = connect(a, b, RC, Path(timeout=15, retries=retries))
    with impaired("pa", "loss 100%"):
        start = time.monotonic()
        near.post(write(NOWHERE, id=1), write(NOWHERE, id=2))
        outcomes = near.send_cq.outcomes(2, timeout=15)
        elapsed = time.monotonic() - start

    assert outcomes == [(1, Status.RETRY_EXC_ERR), (2, Status.WR_FLUSH_ERR)]
    assert elapsed > (retries + 0.5) * ack_timeout(15)
    assert near.state() == State.ERR


def test_qps_connect_straight_after_an_outage_that_swallowed_arp(a, b):
    """The tests share their devices, so `impaired` must leave no neighbour unresolved."""
    table = f"ntable change name arp_cache dev {b.node.netdev}"
    with ExitStack() as stack:
        # Linux would not ask again before ib_core has given up.
        b.node.ip(f"{table} retrans 60000", f"neighbour flush dev {b.node.netdev}")
        stack.callback(b.node.ip, f"{table} retrans 1000")
        with impaired("pa", "loss 100%"), pytest.raises(TimeoutError):
            connect(b, a)
        near, _ = connect(b, a)
    near.run(write(NOWHERE))


def test_a_short_queue_on_the_way_out_only_slows_traffic(a, b):
    size = 1 << 16
    qps = [connect(a, b, RC, Path(timeout=17))[0] for _ in range(8)]
    source, target = a.noise(16 * size), b.zeroes(16 * size)
    with a.node.qdisc("tbf", "rate", "10mbit", "burst", "8kb", "limit", "32kb"):
        for qp, there, here in zip(qps * 2, target.split(size), source.split(size), strict=True):
            qp.post(write(there, here))
        for qp in qps:
            qp.send_cq.successes(2, timeout=60)
        assert statistics(a.node, a.node.netdev)["overlimits"]
    assert target.holds(source)
