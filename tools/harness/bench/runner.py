# SPDX-License-Identifier: GPL-2.0
"""Boots a guest for each driver and gathers its figures. `measure` is the other side."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import zip_longest

from harness import guest, paths, sandbox
from harness.bench import report, rxe_run
from harness.bench.gate import runner as gate_runner
from harness.bench.gate.rows import ROWS as GATE_ROWS
from harness.bench.real_cpu import runner as real_runner
from harness.bench.real_cpu.rows import ROWS as REAL_ROWS
from harness.bench.rows import HEADLINE, ROWS, USUAL, Row
from harness.driver import Driver
from harness.errors import HarnessError
from harness.follower import Follower
from harness.qemu import Machine

_ROW_SECONDS = 600
_MEMORY = 4096


def run(text: str, drivers: Sequence[Driver], *, tcp: bool) -> int:
    """Measures the rows whose names contain `text`. Returns 1 if one of the gate's is behind."""
    rows = [row for row in ROWS if text in row.name] if text else list(USUAL)
    gate = [row for row in GATE_ROWS if text in row.name]
    real = [row for row in REAL_ROWS if text in row.name]
    native = [row for row in rxe_run.ROWS if text in row.name and Driver.RUST in drivers]
    if not (rows or gate or real or native):
        names = [row.name for row in ROWS] + [row.name for row in GATE_ROWS]
        names += [row.name for row in REAL_ROWS] + [row.name for row in rxe_run.ROWS]
        raise HarnessError(f"No row matches {text!r}. The rows: {' '.join(names)}")
    if rows:
        _compare(rows, drivers, tcp=tcp, usual=not text)
    if real:
        real_runner.run(real, drivers)
    if native:
        rxe_run.run(native)
    return 1 if gate and not gate_runner.run(gate, drivers, tcp=tcp) else 0


def _compare(rows: Sequence[Row], drivers: Sequence[Driver], *, tcp: bool, usual: bool) -> None:
    """Measures `rows`, then prints the figures and saves them. The `usual` ones are plotted."""
    figures: dict[str, dict[str, float]] = {each: {} for each in drivers}

    def gather(subjects: Sequence[Driver], *, wall: bool) -> None:
        chosen = [row for row in rows if row.wall == wall]
        with ExitStack() as stack:
            # All guests have the same TCP.
            runs = [
                _measure(each, _for(each, chosen), tcp=tcp and each is drivers[-1])
                for each in subjects
            ]
            for news in zip_longest(*(stack.enter_context(closing(run)) for run in runs)):
                for subject, lines in zip(subjects, news, strict=True):
                    for measured in map(json.loads, lines or ()):
                        name = measured["name"]
                        print(f"{subject}: {name}: {measured['rdma']:.2f}", file=sys.stderr)
                        figures[subject][name] = measured["rdma"]
                        if "tcp" in measured:
                            figures.setdefault("tcp", {})[name] = measured["tcp"]

    # The instruction clock does not see what else the host does.
    gather(drivers, wall=False)
    for driver in drivers:
        gather([driver], wall=True)

    saved = paths.OUTPUT / "bench.json"
    saved.write_text(json.dumps(figures, indent=2))
    print(
        f"\n{report.table(HEADLINE if usual else rows, figures)}\nThe figures are saved in {saved}"
    )
    if usual:
        plots = ["env", "PYTHONPATH=tools", "python3", "-B", "-m", "harness.bench.plots"]
        subprocess.run(sandbox.command(plots), check=True)
        print("Beside it are the plots sizes.png and loss.png")


def _for(driver: Driver, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.express or driver is Driver.RUST]


def _measure(driver: Driver, rows: Sequence[Row], *, tcp: bool) -> Generator[list[str], None, None]:
    """Yields the lines that the guest has written, each time that it looks."""
    if not rows:
        return
    argv = ["env", "PYTHONPATH=tools", "python3", "-m", "harness.bench.measure"]
    argv += [*(["--tcp"] if tcp else []), *(row.name for row in rows)]
    command = f"{shlex.join(argv)} >/run/job/figures"
    with guest.boot(Machine(driver, memory=_MEMORY, icount=not rows[0].wall), command) as running:
        figures = Follower(running.job / "figures")
        deadline = time.monotonic() + _ROW_SECONDS
        while running.running():
            time.sleep(guest.POLL_SECONDS)
            if lines := figures.lines():
                deadline = time.monotonic() + _ROW_SECONDS
            yield lines
            if time.monotonic() > deadline:
                raise HarnessError(running.post_mortem("The guest hung"))
        yield figures.lines()
        if running.finish():
            raise HarnessError(f"A measurement of the {driver} driver failed")
