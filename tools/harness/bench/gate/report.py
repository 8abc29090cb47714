# SPDX-License-Identifier: GPL-2.0
"""Sets the outcomes of the gate out as a table."""

from collections.abc import Mapping, Sequence

from harness.bench.gate.rows import Row
from harness.bench.gate.verdict import MARGIN, Outcome, Verdict, advantage, judge

SUBJECTS = ("rust", "c", "tcp")

#: For each row's name, the outcome of each subject that was measured.
Outcomes = Mapping[str, Mapping[str, Outcome]]


def verdict(row: Row, outcomes: Outcomes) -> Verdict:
    """The verdict on `row`."""
    return judge(row, *map(outcomes[row.name].get, SUBJECTS))


def cell(outcome: Outcome | None) -> str:
    """An outcome in one word."""
    if outcome is None:
        return "-"
    return "failed" if outcome.failure else f"{outcome.figure:.2f}"


def table(rows: Sequence[Row], outcomes: Outcomes) -> str:
    """A line for each row, then the reason for each failure, then the count."""
    width = max(len(row.name) for row in rows)

    def line(name: str, *cells: str, remark: str = "") -> str:
        return f"{name:{width}}{''.join(f'{each:>10}' for each in cells)}  {remark}".rstrip()

    lines = [line("", "unit", *SUBJECTS, "rust/c")]
    failures = []
    for row in rows:
        own = outcomes[row.name]
        cells = (cell(own.get(subject)) for subject in SUBJECTS)
        remark = f"{verdict(row, outcomes)}{' *' if row.tcp_suffices else ''}"
        remark += f" (needs {row.factor:g}x)" if row.factor else ""
        lines.append(line(row.name, row.metric, *cells, _ratio(row, own), remark=remark))
        failures += [
            f"{row.name}, {who}: {each.failure}" for who, each in own.items() if each.failure
        ]

    notes = [f"A ratio above 1 favours rust. One under {1 - MARGIN:g} is behind, as is a failure."]
    if any(row.tcp_suffices for row in rows):
        notes.append("* The C driver gains here by having no congestion control: TCP is the bar.")
    verdicts = [verdict(row, outcomes) for row in rows]
    count = f"Behind in {verdicts.count(Verdict.BEHIND)} of {len(rows)} rows."
    if unjudged := verdicts.count(Verdict.OPEN):
        count += f" Not judged, for want of the other driver: {unjudged}."
    return "\n\n".join("\n".join(part) for part in (lines, failures, [*notes, count]) if part)


def _ratio(row: Row, own: Mapping[str, Outcome]) -> str:
    ours, c = (own.get(subject, Outcome()) for subject in ("rust", "c"))
    if ours.failure or c.failure or ours.figure is None or c.figure is None:
        return "-"
    return f"{advantage(row.metric, ours.figure, c.figure):.2f}x"
