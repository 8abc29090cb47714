# SPDX-License-Identifier: GPL-2.0
"""Runs in the sandbox: draws the figures that are saved in /out."""

import json
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

from harness.bench.report import Figures
from harness.bench.rows import BANDWIDTHS, LATENCIES, LOSSES, Row

_OUT = Path("/out")
_NAMES = {"rust": "this driver", "c": "C driver", "tcp": "TCP"}


def _draw(axes: Axes, figures: Figures, points: list[tuple[float, Row]], x: str, y: str) -> None:
    for subject, measured in figures.items():
        values = [measured[row.name] for _, row in points]
        axes.plot([place for place, _ in points], values, "o-", label=_NAMES[subject])
    axes.set(xlabel=x, ylabel=y, yscale="log")
    axes.grid(which="both", alpha=0.3)
    axes.legend()


def _main() -> None:
    figures = json.loads((_OUT / "bench.json").read_text())
    sizes, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    _draw(left, figures, [*BANDWIDTHS.items()], "Message size (bytes)", "Bandwidth (Gb/s)")
    _draw(right, figures, [*LATENCIES.items()], "Message size (bytes)", "Latency, one way (µs)")
    for axes in left, right:
        axes.set_xscale("log", base=2)
    sizes.savefig(_OUT / "sizes.png", dpi=90, metadata={"Software": None})

    losses, axes = pyplot.subplots(figsize=(6, 4), layout="constrained")
    _draw(axes, figures, [*LOSSES.items()], "Loss in each direction (%)", "Goodput (Gb/s)")
    losses.savefig(_OUT / "loss.png", dpi=90, metadata={"Software": None})


if __name__ == "__main__":
    _main()
