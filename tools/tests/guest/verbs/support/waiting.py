# SPDX-License-Identifier: GPL-2.0
"""Waits at the pace of completions, which is much finer than that of processes."""

import time

from harness.lab.waiting import SLOWNESS

#: How long something that must not happen is given to happen, where no later event can prove it.
QUIET = 0.2


def eventually(condition, what, timeout=15):
    """Polls `condition` until its value is true, and returns that value."""
    deadline = time.monotonic() + timeout * SLOWNESS
    while True:
        late = time.monotonic() > deadline
        if value := condition():
            return value
        assert not late, f"Waited {timeout} s for {what}"
        time.sleep(0.001)


def never(condition, period=QUIET):
    """Whether `condition` stays false for `period` seconds."""
    deadline = time.monotonic() + period
    while time.monotonic() < deadline:
        if condition():
            return False
        time.sleep(0.02)
    return not condition()
