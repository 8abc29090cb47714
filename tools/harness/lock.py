# SPDX-License-Identifier: GPL-2.0
"""Mutual exclusion between runs that share a cache."""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, purpose: str) -> Iterator[None]:
    """Holds the lock file `path`, saying so if another run has it first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another run: {purpose}", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
