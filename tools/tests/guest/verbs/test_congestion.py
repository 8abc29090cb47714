# SPDX-License-Identifier: GPL-2.0
"""Sharing a bottleneck. On the instruction clock, since emulation is too slow for these rates."""

import socket
import threading
import time
from contextlib import contextmanager

import pytest

from harness.lab.networks import GUEST, impaired
from verbs.support.connection import Path, connect
from verbs.support.constants import MIB, RC, Status
from verbs.support.requests import Chain, read, write
from verbs.support.shaping import statistics

pytestmark = [pytest.mark.long, pytest.mark.guest(icount=True), pytest.mark.timeout(300)]
bridged = pytest.mark.parametrize("devices", ["bridged"], indirect=True)

MESSAGE = 32 << 10
ECN_CAPABLE = 2
RATE_2_5_GBPS = 2
#: Ethernet, IPv4, UDP, BTH and ICRC.
OVERHEAD = 14 + 20 + 8 + 12 + 4


@contextmanager
def bottleneck(port, *queue):
    """100 Mbit/s, behind the queueing discipline `queue`."""
    shaper = "tbf rate 100mbit burst 8kb limit 1mb"
    GUEST.shell(
        f"tc qdisc add dev {port} root handle 1: {shaper}",
        f"tc qdisc add dev {port} parent 1:1 {' '.join(queue)}",
    )
    try:
        yield
    finally:
        GUEST.run("tc", "qdisc", "delete", "dev", port, "root")


class Streams:
    """Connections that are kept busy."""

    def __init__(self, a, b, count, path, operation):
        self.qps = [connect(a, b, RC, path)[0] for _ in range(count)]
        self.chain = Chain([operation(b.zeroes(MESSAGE), a.zeroes(MESSAGE))])
        for qp in self.qps * 16:
            qp.post_chain(self.chain)

    def run(self, seconds):
        """Returns the Mbit/s of data on each."""
        done, start = [0] * len(self.qps), time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            time.sleep(0.01)
            for index, qp in enumerate(self.qps):
                for completion in qp.send_cq.poll(16):
                    assert completion.status == Status.SUCCESS
                    qp.post_chain(self.chain)
                    done[index] += 1
        return [count * MESSAGE * 8e-6 / elapsed for count in done]


@bridged
@pytest.mark.parametrize(
    ("operation", "port"), [(write, "pb"), (read, "pa")], ids=["write", "read"]
)
def test_eight_qps_share_a_queue_that_marks(a, b, operation, port, record_property):
    with bottleneck(port, "red limit 400k min 40k max 120k avpkt 1000 bandwidth 100mbit ecn"):
        streams = Streams(a, b, 8, Path(traffic_class=ECN_CAPABLE), operation)
        streams.run(1)
        rates = streams.run(4)
        queue = statistics(GUEST, port)

    use = sum(rates) * (1024 + OVERHEAD) / 1024
    fairness = sum(rates) ** 2 / sum(rate**2 for rate in rates) / len(rates)
    lost = f"{queue['drops']} of {queue['packets']} lost"
    record_property("shared", f"{use:.1f} Mbit/s, fairness {fairness:.3f}, {lost}")
    assert (use > 85, fairness > 0.9, queue["drops"] < queue["packets"] / 1000) == (True,) * 3
    assert a.device.counter("rp_cnp_handled") + b.device.counter("rp_cnp_handled") > 0


@contextmanager
def tcp_flow(a, b):
    """An endless transfer. Yields a gauge of the bytes that have arrived."""
    with b.node.entered():
        listener = socket.create_server((b.node.ipv4, 5001))
    with a.node.entered():
        sender = socket.create_connection((b.node.ipv4, 5001))
    receiver, arrived, stop = listener.accept()[0], [0], threading.Event()

    def pour():
        while not stop.is_set():
            sender.sendall(bytes(MESSAGE))
        sender.close()

    def drain():
        while data := receiver.recv(MIB):
            arrived[0] += len(data)

    threads = [threading.Thread(target=target) for target in (pour, drain)]
    with listener, receiver:
        for thread in threads:
            thread.start()
        try:
            yield lambda: arrived[0]
        finally:
            stop.set()
            for thread in threads:
                thread.join()


@bridged
def test_a_qp_and_a_tcp_flow_share_a_queue_that_drops(a, b, record_property):
    # The queue holds one bandwidth-delay product.
    with (
        bottleneck("pb", "bfifo limit 125000"),
        impaired("pa", "delay 10ms"),
        tcp_flow(a, b) as arrived,
    ):
        streams = Streams(a, b, 1, Path(), write)
        streams.run(2)
        before = arrived()
        [ours] = streams.run(8)
        theirs = (arrived() - before) * 8e-6 / 8

    record_property("shared", f"{ours:.1f} Mbit/s beside TCP's {theirs:.1f}")
    assert min(ours, theirs) > 25


@pytest.mark.parametrize("operation", [write, read])
def test_the_static_rate_is_met(a, b, operation, record_property):
    local, remote = a.zeroes(16 * MIB), b.zeroes(16 * MIB)

    def gigabits(static_rate):
        near, _ = connect(a, b, RC, Path(mtu=4096, static_rate=static_rate))
        start = time.monotonic()
        near.run(*[operation(remote, local)] * 4)
        return 4 * local.size * 8e-9 / (time.monotonic() - start) * (4096 + OVERHEAD) / 4096

    limited, free = gigabits(RATE_2_5_GBPS), gigabits(0)
    record_property("rate", f"{limited:.2f} Gb/s, and {free:.2f} without a limit")
    assert 2.25 < limited < 2.75 < free
