# SPDX-License-Identifier: GPL-2.0
"""Boots a guest for each driver and gathers its figures. `measure` is the other side."""

import json
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from harness import guest, paths
from harness.bench import report
from harness.bench.rows import ROWS, Row
from harness.driver import Driver
from harness.errors import HarnessError
from harness.follower import Follower
from harness.qemu import Machine

_ROW_SECONDS = 600


def run(text: str, drivers: Sequence[Driver], *, tcp: bool) -> None:
    """Measures the rows whose names contain `text`, then prints the figures and saves them."""
    rows = [row for row in ROWS if text in row.name]
    if not rows:
        raise HarnessError(f"No row matches {text!r}. The rows: {' '.join(r.name for r in ROWS)}")

    figures: dict[str, dict[str, float]] = {driver: {} for driver in drivers}
    for driver in drivers:
        print(f"Measuring the {driver} driver ...", file=sys.stderr)
        # Both guests have the same TCP.
        for measured in _measure(driver, rows, tcp=tcp and driver is drivers[-1]):
            name = measured["name"]
            print(f"  {name}: {measured['rdma']:.2f}", file=sys.stderr)
            figures[driver][name] = measured["rdma"]
            if "tcp" in measured:
                figures.setdefault("tcp", {})[name] = measured["tcp"]

    saved = paths.OUTPUT / "bench.json"
    saved.write_text(json.dumps(figures, indent=2))
    print(f"\n{report.table(rows, figures)}\nThe figures are saved in {saved}")


def _measure(driver: Driver, rows: Sequence[Row], *, tcp: bool) -> Iterator[dict[str, Any]]:
    argv = ["env", "PYTHONPATH=tools", "python3", "-m", "harness.bench.measure"]
    argv += [*(["--tcp"] if tcp else []), *(row.name for row in rows)]
    command = f"{shlex.join(argv)} >/run/job/figures"
    with guest.boot(Machine(driver, icount=True), command) as running:
        figures = Follower(running.job / "figures")
        deadline = time.monotonic() + _ROW_SECONDS
        while running.running():
            time.sleep(guest.POLL_SECONDS)
            for line in figures.lines():
                deadline = time.monotonic() + _ROW_SECONDS
                yield json.loads(line)
            if time.monotonic() > deadline:
                raise HarnessError(running.post_mortem("The guest hung"))
        yield from map(json.loads, figures.lines())
        if running.finish():
            raise HarnessError(f"A measurement of the {driver} driver failed")
