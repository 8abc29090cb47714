# SPDX-License-Identifier: GPL-2.0
"""Runs a script of tools/tests/install in a guest. `steps.sh` there is the other side."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import guest, paths
from harness.qemu import Machine
from harness.suites.result import Result


def run_steps(script: str, machine: Machine, files: Path, seconds: float) -> Iterator[Result]:
    """Yields a result for each step. The script finds a copy of `files` in /run/job."""
    shutil.copytree(paths.CHECKOUT / "tools/tests/install", files, dirs_exist_ok=True)
    with guest.boot(machine, f"bash /run/job/{script}.sh", files=files) as running:
        status = running.finish(seconds)
        yield from results(script, running.job)
    if status:
        yield Result(script, f"The script ended with status {status}")


def results(script: str, job: Path) -> Iterator[Result]:
    """Yields a result for each step that has run in the folder `job`."""
    steps = job / "steps"
    for line in steps.read_text().splitlines() if steps.exists() else ():
        name, status, took = line.split()
        log = (job / f"{name}.log").read_text(errors="replace")
        failure = None if status == "0" else log[-4000:] or "It failed without a word"
        yield Result(f"{script}/{name}", failure, int(took))
