# SPDX-License-Identifier: GPL-2.0
"""The kernel's own scripts for rxe. They load the module with modprobe, and unload it."""

from pathlib import Path

import pytest

from harness.lab.networks import GUEST

SCRIPTS = sorted(Path("/kernel/source/tools/testing/selftests/rdma").glob("*.sh"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script(script):
    try:
        output = GUEST.run("bash", script, timeout=100)
    finally:
        GUEST.run("modprobe", "rdma_rxe")
    assert "SKIP" not in output
    assert "not ok" not in output
