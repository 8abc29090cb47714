# SPDX-License-Identifier: GPL-2.0
"""Connections that come and go leave no memory behind."""

import pytest
from verbs.support.connection import carries_data, connect
from verbs.support.endpoint import Endpoint

from harness.lab.programs import exchange, on_cm
from stability.support.gauges import memory_returns

BATCH = 50


def by_verbs(devices):
    """Each has its own QPs, CQs and regions, and carries a verified message."""
    for _ in range(BATCH // 10):
        with Endpoint(devices[0]) as a, Endpoint(devices[1]) as b:
            for _ in range(10):
                assert carries_data(*connect(a, b))


def by_rdma_cm(devices):
    client, server = (device.node for device in devices)
    options = ["ucmatose", "-c", BATCH, "-C", 1]
    programs = (server, [*options, "-b", server.ipv4]), (client, [*options, "-s", server.ipv4])
    for output in exchange(*programs, on_cm, timeout=100):
        assert "data transfers complete" in output


@pytest.mark.parametrize("batch", [by_verbs, by_rdma_cm])
@pytest.mark.parametrize(
    "count",
    [
        100,
        pytest.param(5000, marks=[pytest.mark.long, pytest.mark.timeout(3600)]),
    ],
)
def test_memory_returns(devices, batch, count):
    # The first ones fill the kernel's caches.
    batch(devices)
    with memory_returns(slack=256 << 10):
        for _ in range(count // BATCH):
            batch(devices)
