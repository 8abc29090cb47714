# SPDX-License-Identifier: GPL-2.0
"""A flow's route is looked up once, and again when the routes change."""

import pytest

from harness.lab.tracing import traced
from verbs.support.connection import Path, connect
from verbs.support.constants import Status
from verbs.support.requests import write

pytestmark = pytest.mark.usefixtures("quiet_kernel")


def test_many_qps_take_no_more_look_ups_than_one(a, b):
    qps = [connect(a, b)[0] for _ in range(64)]
    request = write(b.zeroes(8), a.noise(8))

    def look_ups(senders):
        """The receiver's are counted too."""
        with traced("fib:fib_table_lookup") as events:
            for qp in senders:
                qp.run(request)
        return len(events)

    new, one, many = look_ups(qps), look_ups(qps[:1] * len(qps)), look_ups(qps)
    # The margin is for a stray ARP packet or a retransmission.
    assert many < one + len(qps) // 2 < new


def test_a_flow_follows_a_change_of_its_route(a, b):
    """An MTU below that of its packets stops them, for as long as the route has it."""
    near, _ = connect(a, b, path=Path(retries=0))
    request, route = write(b.zeroes(1024), a.noise(1024)), f"{b.node.ipv4} dev {a.node.netdev}"
    near.run(request)
    a.node.ip(f"route add {route} mtu lock 600")
    try:
        assert near.attempt(request) == Status.RETRY_EXC_ERR
    finally:
        a.node.ip(f"route delete {route}")
    connect(a, b)[0].run(request)
