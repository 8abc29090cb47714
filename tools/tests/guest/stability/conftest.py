# SPDX-License-Identifier: GPL-2.0
"""The network and endpoints of the verbs tests, and a well-behaved user of the same devices."""

import pytest
from verbs.conftest import a, b, devices, pytest_make_parametrize_id, quiet_kernel, tap

from stability.support.traffic import reliable
from stability.support.worker import Worker

__all__ = ["a", "b", "devices", "pytest_make_parametrize_id", "quiet_kernel", "tap"]


@pytest.fixture
def bystander(devices, quiet_kernel):
    """Another process, which moves verified data from before the test until after it."""
    with Worker(reliable(*devices, largest=20_000), pause=0.02) as worker:
        worker.advance()
        yield worker
        worker.advance()
        worker.finish()
