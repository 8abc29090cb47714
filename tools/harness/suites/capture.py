# SPDX-License-Identifier: GPL-2.0
"""Runs a test program on the host, keeping its output."""

import subprocess
from collections.abc import Sequence

from harness.errors import HarnessError

_SECONDS = 1200


def capture(command: Sequence[str]) -> tuple[bool, str]:
    """Whether `command` succeeded, and what it printed."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as expired:
        output = (expired.output or b"").decode(errors="replace")
        raise HarnessError(f"{output[-4000:]}\nStopped after {_SECONDS} s") from None
    return done.returncode == 0, done.stdout.decode(errors="replace")
