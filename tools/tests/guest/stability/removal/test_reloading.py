# SPDX-License-Identifier: GPL-2.0
"""The module can be loaded, used and unloaded any number of times."""

from contextlib import closing
from pathlib import Path

import pytest
from verbs.support.device import Device

from harness.lab import networks
from harness.lab.networks import GUEST
from stability.support.gauges import memory_returns
from stability.support.traffic import reliable
from stability.support.worker import Worker


def use_and_reload(nodes):
    with (
        closing(Device(nodes.a)) as first,
        closing(Device(nodes.b)) as second,
        Worker(reliable(first, second)) as worker,
    ):
        worker.advance(3)
        GUEST.run("rmmod", "rdma_rxe")
        assert not Path("/sys/module/rdma_rxe").exists()
    GUEST.run("modprobe", "rdma_rxe")
    for node in nodes:
        node.add_device()
    for node in nodes:
        node.wait_until_usable()


@pytest.mark.parametrize(
    "rounds",
    [
        2,
        pytest.param(100, marks=[pytest.mark.long, pytest.mark.timeout(3600)]),
    ],
)
def test_memory_returns(rounds):
    with networks.pair() as nodes:
        use_and_reload(nodes)
        with memory_returns(slack=256 << 10):
            for _ in range(rounds):
                use_and_reload(nodes)
