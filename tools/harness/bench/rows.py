# SPDX-License-Identifier: GPL-2.0
"""What `make bench` measures."""

import enum
from dataclasses import dataclass, replace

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
    MEMORY = "KiB"
    REGISTRATION = "ms/GiB"

    def advantage(self, figure: float, other: float) -> float:
        """How many times better `figure` is than `other`."""
        return figure / other if self in (Metric.BANDWIDTH, Metric.RATE) else other / figure


class Method(enum.Enum):
    """How a figure is taken."""

    PERFTEST = enum.auto()
    #: The 99th percentile of a latency, while another connection moves bulk data.
    BESIDE_BULK = enum.auto()
    #: Each message goes over the next connection.
    MANY_QPS = enum.auto()
    #: From a post until the program, spinning on the memory, sees the data.
    POLLED = enum.auto()
    FIO = enum.auto()
    QP_MEMORY = enum.auto()
    REGISTRATION = enum.auto()


@dataclass(frozen=True)
class Row:
    """One workload."""

    name: str
    metric: Metric
    #: The operation, as the program that is used names it.
    verb: str
    size: int
    #: How many go over each connection.
    messages: int
    network: Network = Network.VETH
    mtu: int = 1500
    qps: int = 1
    #: What netem does to each direction of a wire.
    damage: str = ""
    method: Method = Method.PERFTEST
    #: By wall time on two CPUs, instead of the instruction clock.
    wall: bool = False
    #: Whether QPs keep the express doorbell. Only this driver can do without.
    express: bool = True
    #: Whether both ends register their memory for on-demand paging.
    on_demand: bool = False
    #: The figure is the median of so many. Whatever else the kernel does can spoil a short run.
    runs: int = 1

    @property
    def has_tcp(self) -> bool:
        """Whether TCP has the operation."""
        plain = self.qps == 1 and self.express and not self.on_demand
        return plain and self.method is Method.PERFTEST and self.verb == "send"


def _bulk(name: str, verb: str, size: int, qps: int = 1) -> Row:
    messages = max(5, min(4000, 16 * MIB // size) // qps)
    return Row(name, Metric.BANDWIDTH, verb, size, messages, qps=qps)


_SEND = Row("send-64k", Metric.BANDWIDTH, "send", 64 * KIB, 500, runs=3)
_READ = replace(_SEND, name="read-64k", verb="read")
_WIRE = replace(_SEND, name="send-64k-wire", network=Network.WIRE, runs=1)

HEADLINE = (
    _SEND,
    _READ,
    replace(_SEND, name="send-64k-on-demand", on_demand=True),
    replace(_READ, name="read-64k-on-demand", on_demand=True),
    replace(_SEND, name="send-64k-mtu9000", mtu=9000),
    replace(_READ, name="read-64k-mtu9000", mtu=9000),
    Row("send-64-rate", Metric.RATE, "send", 64, 10000, runs=3),
    Row("send-64-latency", Metric.LATENCY, "send", 64, 1000),
    Row("read-64-latency", Metric.LATENCY, "read", 64, 1000),
    Row("write-64-latency-polled", Metric.LATENCY, "write", 64, 201, method=Method.POLLED),
    Row("send-64-latency-no-express", Metric.LATENCY, "send", 64, 1000, express=False),
    Row("read-64-latency-no-express", Metric.LATENCY, "read", 64, 1000, express=False),
    Row("send-1m-loopback", Metric.BANDWIDTH, "send", MIB, 40, Network.LOOPBACK),
    _WIRE,
    replace(_WIRE, name="read-64k-wire", verb="read"),
    replace(_WIRE, name="send-64k-loss", damage="loss 1%"),
    replace(_WIRE, name="read-64k-loss", verb="read", damage="loss 1%"),
    replace(_WIRE, name="send-64k-delay", damage="delay 5ms"),
    replace(_WIRE, name="send-64k-reorder", damage="delay 100us reorder 2%"),
)

#: The rows of each plot, by their place on its x axis.
BANDWIDTHS = {size: _bulk(f"plot-bw-{size}", "send", size) for size in (4**n for n in range(3, 12))}
LATENCIES = {
    size: Row(f"plot-lat-{size}", Metric.LATENCY, "send", size, 100)
    for size in (4**n for n in range(3, 10))
}
LOSSES = {
    loss: replace(_WIRE, name=f"plot-loss-{loss}", messages=200, damage=f"loss {loss}%")
    for loss in (0, 0.1, 0.5, 1, 2, 3, 5)
}

#: What is measured unless rows are chosen by name.
USUAL = (*HEADLINE, *BANDWIDTHS.values(), *LATENCIES.values(), *LOSSES.values())

_SWEEP = tuple(
    _bulk(f"sweep-{verb}-{size}-x{qps}", verb, size, qps)
    for verb in ("send", "read")
    for qps in (1, 4, 64)
    for size in (64, 333, 1025, 5001, 70001, MIB + 1, 8 * MIB)
    if size * qps <= 32 * MIB
)
_SCALE = (
    *(
        Row(f"scale-qps-{n}", Metric.RATE, "read", 64, 20000 // n, qps=n, method=Method.MANY_QPS)
        for n in (1000, 10000)
    ),
    *(
        Row(f"scale-memory-depth-{depth}", Metric.MEMORY, "", depth, 1, method=Method.QP_MEMORY)
        for depth in (16, 128, 1024)
    ),
    *(
        Row(f"scale-mr-{n}m", Metric.REGISTRATION, "", n * MIB, 1, method=Method.REGISTRATION)
        for n in (16, 128, 1024)
    ),
)
_WALL = (
    Row("wall-write-64k", Metric.BANDWIDTH, "write", 64 * KIB, 1000, wall=True),
    Row("wall-write-latency", Metric.LATENCY, "write", 64, 2000, wall=True),
    Row("wall-p99", Metric.LATENCY, "send", 64, 5000, method=Method.BESIDE_BULK, wall=True),
    *(
        Row(
            f"wall-nvme-{verb}",
            Metric.BANDWIDTH,
            verb,
            64 * KIB,
            1000,
            Network.LOOPBACK,
            method=Method.FIO,
            wall=True,
        )
        for verb in ("read", "write")
    ),
)

ROWS = (*USUAL, *_SWEEP, *_SCALE, *_WALL)
