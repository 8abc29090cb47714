# SPDX-License-Identifier: GPL-2.0
"""Takes each driver through the gate. `measure` is the other side.

A row in which a guest hangs, dies or reports a fault has that as its outcome, and the rows after it
get a new guest.
"""

import json
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from harness import guest, paths, progress
from harness.bench import build
from harness.bench.gate import report
from harness.bench.gate.rows import Row
from harness.bench.gate.verdict import Outcome, Verdict
from harness.driver import Driver
from harness.errors import HarnessError
from harness.follower import Follower
from harness.guest import Guest
from harness.qemu import Machine

#: By the host's clock, as a driver that takes the whole CPU stops the guest's own time limits.
_ROW_SECONDS = 600

#: An outcome, and the wall time that it took.
_Timed = tuple[Outcome, float]


def run(rows: Sequence[Row], drivers: Sequence[Driver], *, tcp: bool) -> bool:
    """Measures `rows`, prints the table and saves it. Returns whether no row is behind."""
    outcomes: dict[str, dict[str, Outcome]] = {row.name: {} for row in rows}
    for driver in drivers:
        runs = [(str(driver), row) for row in rows]
        # All guests have the same TCP.
        if tcp and driver is drivers[-1]:
            runs += [("tcp", row) for row in rows if row.tcp_suffices]
        for (subject, row), (outcome, seconds) in zip(runs, _measure(driver, runs), strict=True):
            outcomes[row.name][subject] = outcome
            news = outcome.failure or report.cell(outcome)
            print(f"{subject}: {row.name}: {news} ({seconds:.0f} s)", file=sys.stderr)

    saved = paths.OUTPUT / "gate.json"
    saved.write_text(json.dumps(outcomes, default=asdict, indent=2))
    print(f"\n{report.table(rows, outcomes)}\nThe figures are saved in {saved}")
    return all(report.verdict(row, outcomes) is not Verdict.BEHIND for row in rows)


def _measure(driver: Driver, runs: Sequence[tuple[str, Row]]) -> Iterator[_Timed]:
    """Yields for each subject and row, from as many guests as that takes."""
    waiting = [f"{subject}:{row.name}" for subject, row in runs]
    with guest.job_folder() as programs:
        build.programs((row.workload.sources_for(subject) for subject, row in runs), programs)
        while waiting:
            for timed in _in_one_guest(driver, waiting.copy(), programs):
                waiting.pop(0)
                yield timed


def _in_one_guest(driver: Driver, runs: Sequence[str], programs: Path) -> Iterator[_Timed]:
    """Yields for each run, for as long as the guest is sound."""
    argv = ["env", "PYTHONPATH=tools", "python3", "-m", "harness.bench.gate.measure", *runs]
    command = f"{shlex.join(argv)} >/run/job/outcomes"
    with guest.boot(Machine(driver, icount=True), command, files=programs) as running:
        lines = _lines(running)
        if next(lines, None) != "ready":
            raise _broken(running)
        for _ in runs:
            start = time.monotonic()
            line = next(lines, None)
            spoilt = True
            if fault := running.fault():
                outcome = Outcome(failure=f"The kernel reported a fault:\n{fault}")
            elif line:
                printed = json.loads(line)
                spoilt = printed.pop("spoilt", False)
                outcome = Outcome(**printed)
            elif (running.job / "status").exists():
                raise _broken(running)
            else:
                outcome = Outcome(failure=f"The guest {'hung' if running.running() else 'died'}")
            yield outcome, time.monotonic() - start
            if spoilt:
                return


def _lines(running: Guest) -> Iterator[str]:
    """What `measure` prints, until the guest is off or has been silent for too long."""
    printed = Follower(running.job / "outcomes")
    deadline = time.monotonic() + _ROW_SECONDS
    alive = True
    while alive and time.monotonic() < deadline:
        time.sleep(guest.POLL_SECONDS)
        # Look at the guest first: one that is off has also written every line.
        alive = running.running()
        for line in printed.lines():
            yield line
            deadline = time.monotonic() + _ROW_SECONDS


def _broken(running: Guest) -> HarnessError:
    """For a failure of `measure` itself, which says nothing about a driver."""
    output = progress.tail(running.job / "output", 40)
    return HarnessError(running.post_mortem(f"{output}\nThe gate could not be measured"))
