# SPDX-License-Identifier: GPL-2.0
"""Compiles the benchmark's programs on the host, where that is far quicker than in a guest."""

from collections.abc import Iterable
from pathlib import Path

from harness import sandbox, setup
from harness.bench.programs import name as program_name
from harness.errors import HarnessError
from harness.suites.capture import capture

_SOURCES = "tools/harness/bench/programs"


def programs(wanted: Iterable[tuple[str, ...]], folder: Path) -> None:
    """Leaves a program in `folder` for each list of sources."""
    setup.PACKAGES.ensure()
    for sources in set(wanted):
        gcc = ["gcc", "-O2", "-Wall", "-Werror", "-o", f"/run/job/{program_name(sources)}"]
        gcc += [*(f"{_SOURCES}/{source}" for source in sources), "-libverbs"]
        built, output = capture(sandbox.command(gcc, mounts={"/run/job": folder}))
        if not built:
            raise HarnessError(f"A program of the benchmark did not build:\n{output}")
