# SPDX-License-Identifier: GPL-2.0
"""The kernel's own scripts for rxe. They load the module with modprobe, and unload it."""

from pathlib import Path

import pytest

from harness.lab.networks import GUEST

SCRIPTS = sorted(Path("/kernel/source/tools/testing/selftests/rdma").glob("*.sh"))
#: One check of one script renames a device while it moves it, which `rdma` 6.15 cannot ask for.
NEEDS_NEWER_IPROUTE2 = "move with requested destination name"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script(script):
    # Without udev, nothing else makes /dev/net/tun.
    GUEST.run("modprobe", "tun")
    try:
        output = GUEST.run("bash", script, timeout=100)
    finally:
        GUEST.run("modprobe", "rdma_rxe")
    skipped = [line for line in output.splitlines() if "SKIP" in line]
    assert [line for line in skipped if NEEDS_NEWER_IPROUTE2 not in line] == []
    assert "not ok" not in output
