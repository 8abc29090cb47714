# SPDX-License-Identifier: GPL-2.0
"""Waits for a condition. A fixed sleep loses its race under emulation."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

#: How many times longer than on the stock kernel everything may take in this guest.
SLOWNESS = int(os.environ.get("RXE_SLOWNESS", "1"))


def wait_for(condition: Callable[[], _T | None], what: str, timeout: float = 30) -> _T:
    """Polls `condition` until its value is true, and returns that value."""
    deadline = time.monotonic() + timeout * SLOWNESS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}")
        time.sleep(0.05)
    return value
