# SPDX-License-Identifier: GPL-2.0
"""The harness runs this last in every guest of the debug kernel."""

import time
from pathlib import Path

import pytest

from harness.lab.networks import GUEST

KMEMLEAK = Path("/sys/kernel/debug/kmemleak")
#: kmemleak reports nothing younger.
MIN_AGE = 5


@pytest.mark.debug
def test_nothing_is_left_after_unloading():
    GUEST.run("rmmod", "rdma_rxe")
    end = time.monotonic() + MIN_AGE
    # It also reports only what has not changed between two scans.
    KMEMLEAK.write_text("scan")
    time.sleep(max(end - time.monotonic(), 0))
    KMEMLEAK.write_text("scan")
    leaks = KMEMLEAK.read_text()
    assert not leaks, leaks[:6000]
