# SPDX-License-Identifier: GPL-2.0
"""The kinds of work that a row can do.

Each is a program in `bench/programs`, which finds the fields in its environment, in capitals.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from harness.bench.rows import KIB

#: The largest that fits an MTU of 1500.
PATH_MTU = 1024


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What all kinds have. Both retry counts are 7."""

    #: The program's files, and those of one that does the same over TCP, if there is one.
    sources: ClassVar[tuple[str, ...]]
    tcp_sources: ClassVar[tuple[str, ...]] = ()

    #: When the work is stopped, by the guest's clock.
    seconds: float
    size: int
    #: How many messages are outstanding on each QP.
    depth: int = 4
    #: The local ACK timeout, as its code: 14 is 67 ms, and 18 is 1.07 s.
    timeout: int = 14

    def sources_for(self, subject: str) -> tuple[str, ...]:
        """The files of the program that measures a driver, or "tcp"."""
        return self.tcp_sources if subject == "tcp" else self.sources


@dataclass(frozen=True, kw_only=True)
class Transfer(Workload):
    """QPs that each post a new message whenever one completes."""

    sources = ("transfer.c", "over_rc.c", "ends.c")
    tcp_sources = ("transfer.c", "over_tcp.c")

    seconds: float = 120
    size: int = 64 * KIB
    verb: Literal["write", "read"] = "write"
    qps: int = 1
    #: How many each QP must carry before the time is up. With 0, they go on until it is.
    messages: int = 0
    #: How many each QP has carried before, while the path was clean.
    warm: int = 0
    #: The responders reach RTR one by one, the last so many seconds after the first post.
    late: float = 0


@dataclass(frozen=True, kw_only=True)
class Storm(Workload):
    """Clients that send faster than their server posts receives to its SRQ."""

    sources = ("storm.c", "ends.c")

    seconds: float = 0.3
    size: int = KIB
    timeout: int = 18
    clients: int
    #: As its code: 1 is 0.01 ms, and 12 is 0.64 ms.
    min_rnr_timer: int = 12
    receives: int = 32
    #: The seconds of CPU that the server spends on a message.
    work: float = 100e-6


@dataclass(frozen=True, kw_only=True)
class Burst(Workload):
    """A one-sided program: it posts WRITEs, one a call, and spins until the last one has landed."""

    sources = ("burst.c", "ends.c")

    seconds: float = 60
    size: int = 64
    depth: int = 1024
    posts: int
    #: The length of another burst that comes before each, and is not timed.
    before: int = 0
    #: The seconds for which it spins after each burst.
    pause: float = 200e-6
    rounds: int = 21
