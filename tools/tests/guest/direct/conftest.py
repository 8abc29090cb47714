# SPDX-License-Identifier: GPL-2.0
"""The example program, built as its users would build it."""

import pytest

from harness.lab.networks import GUEST


@pytest.fixture(scope="package")
def example():
    flags = "-Wall -Wextra -Werror $(pkg-config --cflags --libs librxedv)"
    GUEST.shell(f"cc /src/librxedv/examples/placement.c -o /tmp/placement {flags}")
    return "/tmp/placement"
