# SPDX-License-Identifier: GPL-2.0
"""How the gate of `make bench` judges its rows, and reports them. These need no guest."""

from dataclasses import replace

import pytest

from harness.bench.gate import report
from harness.bench.gate.rows import ROWS, Metric, Row
from harness.bench.gate.verdict import Outcome, Verdict, judge
from harness.bench.gate.workloads import Transfer

PLAIN = Row("plain", Transfer())
EXCUSED = Row("excused", Transfer(), tcp_suffices=True)
DEAD = Outcome(failure="1 of 64 QPs died")


@pytest.mark.parametrize(
    ("metric", "ours", "verdict"),
    [
        (Metric.GOODPUT, 200, Verdict.OK),
        (Metric.GOODPUT, 96, Verdict.OK),
        (Metric.GOODPUT, 94, Verdict.BEHIND),
        (Metric.RATE, 200, Verdict.OK),
        (Metric.RATE, 94, Verdict.BEHIND),
        (Metric.LATENCY, 50, Verdict.OK),
        (Metric.LATENCY, 104, Verdict.OK),
        (Metric.LATENCY, 106, Verdict.BEHIND),
        (Metric.PACKETS, 50, Verdict.OK),
        (Metric.PACKETS, 106, Verdict.BEHIND),
    ],
)
def test_a_figure_may_be_worse_only_by_the_margin(metric, ours, verdict):
    assert judge(replace(PLAIN, metric=metric), Outcome(ours), Outcome(100), None) == verdict


@pytest.mark.parametrize("ours", [DEAD, Outcome(0)])
@pytest.mark.parametrize("other", [Outcome(1), Outcome(0), DEAD, None])
def test_a_failure_or_no_progress_is_behind_whatever_the_others_do(ours, other):
    assert judge(EXCUSED, ours, other, other) == Verdict.BEHIND


@pytest.mark.parametrize("c", [DEAD, Outcome(0)])
def test_any_progress_beats_a_c_driver_that_makes_none(c):
    assert judge(PLAIN, Outcome(0.1), c, None) == Verdict.OK


@pytest.mark.parametrize(
    ("row", "tcp", "verdict"),
    [
        (EXCUSED, Outcome(10), Verdict.AS_TCP),
        (EXCUSED, Outcome(11), Verdict.BEHIND),
        (EXCUSED, DEAD, Verdict.BEHIND),
        (EXCUSED, None, Verdict.BEHIND),
        (PLAIN, Outcome(1), Verdict.BEHIND),
    ],
)
def test_tcp_lowers_the_bar_only_where_the_row_says_so(row, tcp, verdict):
    assert judge(row, Outcome(10), Outcome(100), tcp) == verdict


@pytest.mark.parametrize(("c", "verdict"), [(131, Verdict.OK), (129, Verdict.BEHIND)])
def test_a_row_with_a_factor_has_no_margin(c, verdict):
    row = replace(PLAIN, metric=Metric.DURATION, factor=1.3)
    assert judge(row, Outcome(100), Outcome(c), None) == verdict


def test_tcp_never_raises_the_bar():
    assert judge(EXCUSED, Outcome(10), Outcome(10), Outcome(100)) == Verdict.OK


def test_one_driver_alone_is_not_judged():
    assert judge(PLAIN, Outcome(10), None, None) == Verdict.OPEN
    assert judge(PLAIN, None, DEAD, None) == Verdict.OPEN


def test_the_table_marks_and_counts_the_rows_that_are_behind():
    rows = [PLAIN, EXCUSED, replace(PLAIN, name="dead"), replace(PLAIN, name="alone")]
    outcomes = {
        "plain": {"rust": Outcome(1), "c": Outcome(4)},
        "excused": {"rust": Outcome(2), "c": Outcome(4), "tcp": Outcome(2)},
        "dead": {"rust": DEAD, "c": Outcome(4)},
        "alone": {"rust": Outcome(3)},
    }
    lines = [" ".join(line.split()) for line in report.table(rows, outcomes).splitlines()]

    assert lines[1:5] == [
        "plain Mbit/s 1.00 4.00 - 0.25x BEHIND",
        "excused Mbit/s 2.00 4.00 2.00 0.50x ok: as TCP *",
        "dead Mbit/s failed 4.00 - - BEHIND",
        "alone Mbit/s 3.00 - - - -",
    ]
    assert "dead, rust: 1 of 64 QPs died" in lines
    assert lines[-1] == "Behind in 2 of 4 rows. Not judged, for want of the other driver: 1."


def test_every_row_can_be_chosen_and_measured():
    assert len({row.name for row in ROWS}) == len(ROWS)
    for row in ROWS:
        assert row.name.startswith("gate-")
        assert row.workload.tcp_sources or not row.tcp_suffices
