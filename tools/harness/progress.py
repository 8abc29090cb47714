# SPDX-License-Identifier: GPL-2.0
"""Runs a long command with its output in a log and a sign of life on the terminal."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness.errors import HarnessError

_INTERVAL = 15


def tail(log: Path, lines: int) -> str:
    """The last lines of a log, which need not exist yet."""
    text = log.read_text(errors="replace") if log.exists() else ""
    return "\n".join(text.splitlines()[-lines:])


def run(title: str, command: Sequence[str], log: Path) -> None:
    """Runs `command`, and raises with the end of its output if it fails."""
    print(f"{title} ...", file=sys.stderr)
    start = time.monotonic()
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as child,
        ExitStack() as on_exit,
    ):
        # If we are interrupted, the command must not outlive the lock that our caller holds.
        on_exit.callback(child.wait)
        on_exit.callback(child.terminate)
        while child.returncode is None:
            try:
                child.wait(_INTERVAL)
            except subprocess.TimeoutExpired:
                print(f"  {time.monotonic() - start:4.0f} s  {tail(log, 1)[:100]}", file=sys.stderr)
    if child.returncode:
        raise HarnessError(f"{title} failed:\n{tail(log, 25)}\nThe whole log is {log}")
