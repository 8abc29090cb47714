# SPDX-License-Identifier: GPL-2.0
"""Verified traffic between this driver and the C driver, at 1% loss in each direction.

Atomics are left out: under loss the C driver completes them without their result.
"""

import pytest
from flows import losing_one_percent

from harness.lab.programs import exchange, on_cm


@pytest.mark.long
@pytest.mark.guest(peer="c")
@pytest.mark.timeout(240)
@pytest.mark.parametrize("role", ["server", "client"])
def test_sends_reads_and_writes(two_guests, role):
    """rping's server reads each buffer and writes it back, as its client's sends ask."""
    server, client = two_guests if role == "server" else reversed(two_guests)
    options = ["-a", server.ipv4, "-C", 120, "-S", 65000, "-V"]
    with losing_one_percent(server), losing_one_percent(client):
        programs = (server, ["rping", "-s", *options]), (client, ["rping", "-c", "-d", *options])
        output = exchange(*programs, on_cm, timeout=200).client
    assert output.count("recv completion") == 2 * 120
    assert "mismatch" not in output
