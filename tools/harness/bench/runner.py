# SPDX-License-Identifier: GPL-2.0
"""Boots a guest for each driver and gathers its figures. `measure` is the other side."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import guest, paths, sandbox, setup
from harness.bench import report
from harness.bench.rows import HEADLINE, ROWS, USUAL, Row
from harness.driver import Driver
from harness.errors import HarnessError
from harness.follower import Follower
from harness.qemu import Machine

_ROW_SECONDS = 600
_MEMORY = 4096


def run(text: str, drivers: Sequence[Driver], *, tcp: bool) -> None:
    """Measures the rows whose names contain `text`, then prints the figures and saves them."""
    rows = [row for row in ROWS if text in row.name] if text else list(USUAL)
    if not rows:
        raise HarnessError(f"No row matches {text!r}. The rows: {' '.join(r.name for r in ROWS)}")

    figures: dict[str, dict[str, float]] = {each: {} for each in drivers}

    def gather(subject: Driver, wall: bool) -> None:
        chosen = [row for row in rows if row.wall == wall]
        # Both guests have the same TCP.
        for measured in _measure(subject, chosen, tcp=tcp and subject is drivers[0]):
            name = measured["name"]
            print(f"{subject}: {name}: {measured['rdma']:.2f}", file=sys.stderr)
            figures[subject][name] = measured["rdma"]
            if "tcp" in measured:
                figures.setdefault("tcp", {})[name] = measured["tcp"]

    for stage in setup.BOOT_IMAGES, setup.ROOT_IMAGE:
        stage.ensure()
    # The instruction clock does not see what else the host does.
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda subject: gather(subject, wall=False), drivers))
    for subject in drivers:
        gather(subject, wall=True)

    saved = paths.OUTPUT / "bench.json"
    saved.write_text(json.dumps(figures, indent=2))
    print(
        f"\n{report.table(rows if text else HEADLINE, figures)}\nThe figures are saved in {saved}"
    )
    if not text:
        plots = ["env", "PYTHONPATH=tools", "python3", "-B", "-m", "harness.bench.plots"]
        subprocess.run(sandbox.command(plots), check=True)
        print("Beside it are the plots sizes.png and loss.png")


def _measure(driver: Driver, rows: Sequence[Row], *, tcp: bool) -> Iterator[dict[str, Any]]:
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
            for line in figures.lines():
                deadline = time.monotonic() + _ROW_SECONDS
                yield json.loads(line)
            if time.monotonic() > deadline:
                raise HarnessError(running.post_mortem("The guest hung"))
        yield from map(json.loads, figures.lines())
        if running.finish():
            raise HarnessError(f"A measurement of the {driver} driver failed")
