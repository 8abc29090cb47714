# SPDX-License-Identifier: GPL-2.0
"""Decides whether this driver is behind in a row."""

import enum
import math
from dataclasses import dataclass

from harness.bench.gate.rows import Metric, Row

#: A figure may be worse by this share and still count as level. Even on the instruction clock most
#: rows vary by up to that much, as timers have jitter and other packets are lost.
MARGIN = 0.05


@dataclass(frozen=True)
class Outcome:
    """How a driver, or TCP, did in a row. It has either a figure or a failure."""

    figure: float | None = None
    #: What went wrong: a dead QP, wrong data, work that did not end or a kernel fault.
    failure: str | None = None


class Verdict(enum.StrEnum):
    """Where this driver stands."""

    OK = "ok"
    #: Behind a C driver that gains by having no congestion control, but level with TCP.
    AS_TCP = "ok: as TCP"
    BEHIND = "BEHIND"
    #: One of the drivers was not measured.
    OPEN = "-"


def advantage(metric: Metric, figure: float, other: float) -> float:
    """How many times better `figure` is than `other`."""
    over, under = (figure, other) if metric.more_is_better else (other, figure)
    if under == 0:
        return math.inf if over else 1
    return over / under


def judge(row: Row, ours: Outcome | None, c: Outcome | None, tcp: Outcome | None) -> Verdict:
    """None stands for a subject that was not measured."""
    if ours is None:
        return Verdict.OPEN
    if ours.failure or not ours.figure:
        return Verdict.BEHIND
    if c is None:
        return Verdict.OPEN
    if c.failure or _reaches(row, ours.figure, c):
        return Verdict.OK
    if row.tcp_suffices and tcp and not tcp.failure and _reaches(row, ours.figure, tcp):
        return Verdict.AS_TCP
    return Verdict.BEHIND


def _reaches(row: Row, figure: float, other: Outcome) -> bool:
    least = row.factor or 1 - MARGIN
    return other.figure is not None and advantage(row.metric, figure, other.figure) >= least
