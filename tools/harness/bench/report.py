# SPDX-License-Identifier: GPL-2.0
"""Sets the figures out as a table."""

from collections.abc import Mapping, Sequence

from harness.bench.rows import Row

#: For each subject, the figure of each row that it has.
Figures = Mapping[str, Mapping[str, float]]


def table(rows: Sequence[Row], figures: Figures) -> str:
    """A column for each subject, and the first one's advantage over each of the others."""
    first, *others = figures
    header = ["", "unit", *figures, *(f"{first}/{other}" for other in others)]
    lines = [header]
    for row in rows:
        own = {subject: each[row.name] for subject, each in figures.items() if row.name in each}
        line = [row.name, str(row.metric)]
        line += [f"{own[subject]:.3f}" if subject in own else "-" for subject in figures]
        for other in others:
            line += [
                f"{row.metric.advantage(own[first], own[other]):.2f}x" if other in own else "-"
            ]
        lines.append(line)

    width = max(len(row.name) for row in rows)
    text = [name.ljust(width) + "".join(f"{cell:>10}" for cell in cells) for name, *cells in lines]
    if others:
        text += ["", f"A ratio above 1 favours {first}, for latency too."]
    return "\n".join(text)
