# SPDX-License-Identifier: GPL-2.0
"""The situations of the gate. To add one, add a `Row` to `ROWS`."""

import enum
from dataclasses import dataclass, replace

from harness.bench.gate.workloads import Burst, Storm, Transfer, Workload
from harness.bench.rows import KIB, MIB, Network


class Metric(enum.StrEnum):
    """What a figure means, named by its unit. A program prints it under its name in lower case."""

    GOODPUT = "Mbit/s"
    RATE = "msg/s"
    #: The mean time from a post to its completion.
    LATENCY = "ms"
    #: The median time from the first post of a burst until its last data has arrived.
    DURATION = "us"
    #: Data packets that were sent, for each that was needed. The wire counts them.
    PACKETS = "pkt/pkt"

    @property
    def more_is_better(self) -> bool:
        """Whether the larger of two figures is the better."""
        return self in (Metric.GOODPUT, Metric.RATE)


@dataclass(frozen=True)
class Route:
    """The queueing disciplines on the way to the responder and on the way back, in tc's words."""

    out: str = ""
    back: str = ""


@dataclass(frozen=True)
class Row:
    """One situation."""

    name: str
    workload: Workload
    route: Route = Route()
    metric: Metric = Metric.GOODPUT
    #: Whether the C driver gains here by never slowing down. TCP's figure is then enough.
    tcp_suffices: bool = False
    #: How many times better than the C driver this one must be, where level is not enough.
    factor: float | None = None
    #: The wire, or a veth, which can have no route.
    network: Network = Network.WIRE


def _netem(round_trip_ms: float = 0, loss_percent: float = 0) -> Route:
    """A path with that loss in each direction, and no limit to its rate."""
    rule = f"netem limit 20000 delay {round_trip_ms / 2}ms loss {loss_percent}%"
    return Route(f"{rule} seed 1", f"{rule} seed 2")


def _bottleneck(queue_kib: int = 128, round_trip_ms: float = 0, *, read: bool = False) -> Route:
    """100 Mbit/s behind a drop-tail queue, in the direction of the data."""
    data = f"tbf rate 100mbit burst 8kb limit {queue_kib}kb"
    other = f"netem limit 20000 delay {round_trip_ms}ms" if round_trip_ms else ""
    return Route(other, data) if read else Route(data, other)


_INCAST = Transfer(qps=64, size=16 * KIB, depth=2, messages=8)
_INCASTS = (
    Row("gate-incast-64", _INCAST, _bottleneck()),
    Row("gate-incast-128", replace(_INCAST, qps=128, messages=4), _bottleneck()),
    Row("gate-incast-512", replace(_INCAST, qps=512, size=4 * KIB, messages=4), _bottleneck()),
    Row("gate-incast-64-warm", replace(_INCAST, messages=4, warm=1), _bottleneck()),
    Row("gate-incast-64-read", replace(_INCAST, messages=4, verb="read"), _bottleneck(read=True)),
    Row("gate-incast-32-timeout-10", replace(_INCAST, qps=32, timeout=10), _bottleneck()),
    Row("gate-incast-16-queue-16k", replace(_INCAST, qps=16), _bottleneck(16)),
    Row("gate-incast-64-queue-2m", replace(_INCAST, messages=4), _bottleneck(2048)),
    Row("gate-incast-8-rtt-10", Transfer(qps=8, messages=16), _bottleneck(round_trip_ms=10)),
)

_STORMS = (
    *(Row(f"gate-rnr-{n}", Storm(clients=n), metric=Metric.RATE) for n in (4, 16, 32, 64)),
    *(
        Row(f"gate-rnr-{n}-timer-1", Storm(clients=n, min_rnr_timer=1), metric=Metric.RATE)
        for n in (4, 32)
    ),
    Row("gate-rnr-16-size-16k", Storm(clients=16, size=16 * KIB), metric=Metric.RATE),
)

_SHORT = Transfer(qps=16, depth=1, messages=4, timeout=18, seconds=600)
_LOSSES = (
    *(
        Row(f"gate-loss-{loss}-{age}", replace(_SHORT, warm=warm), _netem(loss_percent=loss))
        for loss in (5, 20)
        for age, warm in (("new", 0), ("warm", 1))
    ),
    Row("gate-loss-5-read", Transfer(verb="read", qps=4, messages=8), _netem(loss_percent=5)),
    Row("gate-loss-5-size-64", Transfer(size=64, depth=1, messages=500), _netem(loss_percent=5)),
    Row("gate-loss-1-size-1m", Transfer(size=MIB, depth=2, messages=4), _netem(loss_percent=1)),
)

_FAR = Transfer(messages=64)
_FAR_LOSSY = Transfer(qps=8, timeout=18, seconds=4)
_LONG_PATHS = (
    Row("gate-rtt-100-write", _FAR, _netem(100)),
    Row("gate-rtt-100-read", replace(_FAR, verb="read"), _netem(100)),
    Row("gate-rtt-100-timeout-18", replace(_FAR, timeout=18), _netem(100)),
    Row("gate-rtt-300-size-4k", replace(_FAR, size=4 * KIB), _netem(300)),
    Row("gate-rtt-10-timeout-8", replace(_FAR, timeout=8), _netem(10)),
    Row("gate-rtt-50-loss-1-write", _FAR_LOSSY, _netem(50, 1), tcp_suffices=True),
    Row(
        "gate-rtt-50-loss-1-read",
        replace(_FAR_LOSSY, verb="read"),
        _netem(50, 1),
        tcp_suffices=True,
    ),
)

_OLD = Transfer(depth=1, messages=64, warm=8, timeout=18)
_GROWING_PATHS = (
    Row("gate-rtt-grows-write", _OLD, _netem(30), Metric.PACKETS),
    Row("gate-rtt-grows-read", replace(_OLD, verb="read"), _netem(30), Metric.PACKETS),
    Row("gate-rtt-grows-size-64", replace(_OLD, size=64, messages=400), _netem(30), Metric.PACKETS),
)

_LATE_PEERS = tuple(
    Row(
        f"gate-late-peer-{late}s",
        Transfer(qps=32, size=KIB, messages=1, late=late),
        metric=Metric.LATENCY,
        tcp_suffices=True,
    )
    for late in (1, 5)
)


def _burst(name: str, workload: Burst) -> Row:
    return Row(name, workload, metric=Metric.DURATION, factor=1.3, network=Network.VETH)


_BURSTS = (
    *(_burst(f"gate-burst-{n}", Burst(posts=n)) for n in range(1, 129)),
    *(_burst(f"gate-burst-lone-after-{n}", Burst(posts=1, before=n)) for n in (8, 32, 128)),
)

ROWS = (*_INCASTS, *_STORMS, *_LOSSES, *_LONG_PATHS, *_GROWING_PATHS, *_LATE_PEERS, *_BURSTS)
