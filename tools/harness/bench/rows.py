# SPDX-License-Identifier: GPL-2.0
"""What `make bench` measures."""

import enum
from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB


class Network(enum.Enum):
    """Where the two ends are."""

    VETH = enum.auto()
    #: Behind a bridge that sees single packets.
    WIRE = enum.auto()
    #: Two queue pairs of one device.
    LOOPBACK = enum.auto()


class Metric(enum.StrEnum):
    """What a figure means, named by its unit."""

    BANDWIDTH = "Gb/s"
    RATE = "k/s"
    LATENCY = "us"

    def advantage(self, figure: float, other: float) -> float:
        """How many times better `figure` is than `other`."""
        return other / figure if self is Metric.LATENCY else figure / other


@dataclass(frozen=True)
class Row:
    """One workload."""

    name: str
    metric: Metric
    #: The operation, as perftest's programs name it.
    verb: str
    size: int
    messages: int
    network: Network = Network.VETH
    mtu: int = 1500
    #: Further arguments for perftest.
    options: tuple[str, ...] = ()

    @property
    def has_tcp(self) -> bool:
        """Whether TCP has the operation."""
        return self.verb == "send"


ROWS = (
    Row("send-64k", Metric.BANDWIDTH, "send", 64 * KIB, 500),
    Row("read-64k", Metric.BANDWIDTH, "read", 64 * KIB, 500),
    Row("send-64k-mtu9000", Metric.BANDWIDTH, "send", 64 * KIB, 500, mtu=9000),
    Row("read-64k-mtu9000", Metric.BANDWIDTH, "read", 64 * KIB, 500, mtu=9000),
    Row("send-64-rate", Metric.RATE, "send", 64, 10000),
    Row("send-64-latency", Metric.LATENCY, "send", 64, 1000),
    Row("read-64-latency", Metric.LATENCY, "read", 64, 1000),
    Row("send-64k-wire", Metric.BANDWIDTH, "send", 64 * KIB, 500, Network.WIRE),
    Row("read-64k-wire", Metric.BANDWIDTH, "read", 64 * KIB, 500, Network.WIRE),
    Row("send-1m-loopback", Metric.BANDWIDTH, "send", MIB, 40, Network.LOOPBACK),
)
