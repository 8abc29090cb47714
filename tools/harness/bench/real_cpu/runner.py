# SPDX-License-Identifier: GPL-2.0
"""Takes the drivers in turn, round after round. `measure` is the other side.

Whatever else the host does changes these figures. So each is a median, and each ratio is the median
of the ratios within a round.
"""

import json
import shlex
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import guest, paths
from harness.bench import build
from harness.bench.real_cpu.rows import SOURCES, Row
from harness.driver import Driver
from harness.errors import HarnessError
from harness.kernels import NATIVE
from harness.qemu import Machine

_ROUNDS = 7

#: For each subject, its figure in each round.
_Series = dict[str, list[float]]


def run(rows: Sequence[Row], drivers: Sequence[Driver]) -> None:
    """Measures `rows`, prints the table and saves the figures."""
    figures: dict[str, _Series] = {row.name: defaultdict(list) for row in rows}
    with guest.job_folder() as programs:
        build.programs([SOURCES], programs)
        for number in range(_ROUNDS):
            print(f"On the real CPU: round {number + 1} of {_ROUNDS}", file=sys.stderr)
            for driver in drivers:
                # These two are taken right after the first driver, to which they are compared.
                also = ("tcp", "memcpy") if driver is drivers[0] else ()
                for name, subject, figure in _measure(driver, rows, also, programs):
                    figures[name][subject].append(figure)

    saved = paths.OUTPUT / "real-cpu.json"
    saved.write_text(json.dumps(figures, indent=2))
    print(f"\n{table(figures)}\nThe figures are saved in {saved}")


def _measure(
    driver: Driver, rows: Sequence[Row], also: Sequence[str], programs: Path
) -> Iterator[tuple[str, str, float]]:
    """Yields a row's name, a subject and its figure."""
    argv = ["env", "PYTHONPATH=tools", "python3", "-m", "harness.bench.real_cpu.measure"]
    argv += [*(f"--also={verb}" for verb in also), *(row.name for row in rows)]
    command = f"{shlex.join(argv)} >/run/job/figures"
    with guest.boot(Machine(driver, cpus=1, kernel=NATIVE), command, files=programs) as running:
        if running.finish():
            raise HarnessError(f"A measurement of the {driver} driver failed")
        for line in (running.job / "figures").read_text().splitlines():
            name, figures = json.loads(line)
            for subject, figure in figures.items():
                yield name, str(driver) if subject == "rdma" else subject, figure


def table(figures: dict[str, _Series]) -> str:
    """Each subject's median and range, and the first subject's advantage over each other one."""
    first, *others = next(iter(figures.values()))
    lines = [["Gb/s", first, *others, *(f"{first}/{other}" for other in others)]]
    for name, series in figures.items():
        cells = [
            f"{statistics.median(each):.1f} ({min(each):.1f}-{max(each):.1f})"
            for each in series.values()
        ]
        for other in others:
            rounds = zip(series[first], series[other], strict=True)
            cells.append(f"{statistics.median(ours / theirs for ours, theirs in rounds):.2f}x")
        lines.append([name, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in lines
    )
