# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the tests that run in a guest.

The networks last for one test file, since making them costs seconds under emulation. A test that
changes one puts it back; a test that destroys one makes its own, from `harness.lab.networks`.
"""

import pytest

from harness.lab import networks
from harness.lab.kernel_log import KernelLog

pytest.register_assert_rewrite("flows", "storage.disks")
pytest_plugins = ["harness.plugins.reporting", "harness.plugins.verdict"]


@pytest.fixture(scope="module")
def pair(request):
    """rxea and rxeb in namespaces a and b, on a veth. An indirect parameter sets its MTU."""
    with networks.pair(getattr(request, "param", 1500)) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def bridged_pair():
    """Instead of `pair`: the same nodes, with a bridge between them that sees single packets."""
    with networks.bridged_pair() as nodes:
        yield nodes


@pytest.fixture(scope="module")
def two_guests():
    """rxea here and rxeb in a second guest, for tests marked `guest(peer=...)`."""
    with networks.two_guests() as nodes:
        yield nodes


@pytest.fixture(scope="module")
def single():
    """rxe0 in the test's own namespace."""
    with networks.single() as node:
        yield node


@pytest.fixture
def kernel_log():
    """What the kernel prints from now on. Faults fail a test without this fixture, too."""
    with KernelLog() as log:
        yield log
