# SPDX-License-Identifier: GPL-2.0
"""Makes one allocation of this thread fail. Only the debug kernel can."""

import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_DEBUGFS = Path("/sys/kernel/debug")
#: By default, `GFP_KERNEL` and single pages are spared, and each failure prints a stack.
_SETTINGS = {
    "failslab/ignore-gfp-wait": "N",
    "failslab/verbose": "0",
    "fail_page_alloc/ignore-gfp-wait": "N",
    "fail_page_alloc/ignore-gfp-highmem": "N",
    "fail_page_alloc/min-order": "0",
    "fail_page_alloc/verbose": "0",
}


class Attempt(NamedTuple):
    #: Whether it made as many allocations as to reach the one that fails.
    fired: bool
    refused: bool
    result: object


@contextmanager
def sparing_nothing():
    """Lets every kind of allocation fail."""
    before = {name: (_DEBUGFS / name).read_text() for name in _SETTINGS}
    try:
        for name, value in _SETTINGS.items():
            (_DEBUGFS / name).write_text(value)
        yield
    finally:
        for name, value in before.items():
            (_DEBUGFS / name).write_text(value)


def with_failure(nth, action):
    """Calls `action`, whose `nth` allocation fails."""
    control = os.open("/proc/thread-self/fail-nth", os.O_RDWR)
    result, refused = None, False
    try:
        os.write(control, b"%d" % nth)
        try:
            result = action()
        except OSError:
            refused = True
        return Attempt(int(os.pread(control, 16, 0)) == 0, refused, result)
    finally:
        os.write(control, b"0")
        os.close(control)
