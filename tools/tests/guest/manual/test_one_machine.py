# SPDX-License-Identifier: GPL-2.0
"""What interfaces.rst says of programs on one machine."""

import pytest
from flows import assert_cm_connects, assert_data_flows, endpoints
from verbs.support.connection import carries_data, connect

from harness.lab.node import Node
from harness.lab.process import ProgramError
from harness.lab.waiting import wait_for


def test_rdma_cm_refuses_the_loopback_address(single):
    with pytest.raises(ProgramError):
        assert_cm_connects(single, single, address="127.0.0.1")
    assert_cm_connects(single, single)


def test_two_devices_in_one_namespace():
    a = Node(device="rxe1", netdev="one", number=11)
    b = Node(device="rxe2", netdev="two", number=12)
    a.ip("link add one type veth peer name two")
    try:
        for node in a, b:
            node.bring_up()
        for node in a, b:
            node.wait_until_usable()
        with pytest.raises(ProgramError, match="Failed to modify QP to RTR"):
            assert_data_flows(a, b)
        for node in a, b:
            node.run("sysctl", f"net.ipv4.conf.{node.netdev}.accept_local=1")
        a.ip("neighbour flush all")
        assert_data_flows(a, b)
    finally:
        a.ip("link delete one")


def test_traffic_to_the_same_address_goes_on_while_the_link_is_down(single):
    with endpoints(single, single) as ends:
        near, far = connect(*ends)
        single.ip("link set v1 down")
        try:
            wait_for(lambda: single.state() == "DOWN", "the port to go down")
            assert carries_data(near, far)
        finally:
            single.ip("link set v1 up")
