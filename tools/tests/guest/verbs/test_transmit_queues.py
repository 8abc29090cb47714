# SPDX-License-Identifier: GPL-2.0
"""On a netdev that chooses its transmit queue by CPU, a QP's packets stay in order."""

import os
from contextlib import closing, contextmanager

import pytest

from harness.lab import networks
from harness.lab.node import Node
from harness.lab.waiting import wait_for
from verbs.support.connection import connect
from verbs.support.constants import UC, UD
from verbs.support.device import Device
from verbs.support.requests import send
from verbs.support.shaping import qdiscs

NEAR = Node("queues-a", device="rxe-queues-a", netdev="va", number=1)
FAR = Node("queues-b", device="rxe-queues-b", netdev="vb", number=2)
CPUS = (0, 1)


@pytest.fixture(scope="module")
def devices():
    """Two devices on a veth, where each CPU has a transmit queue of its own."""
    with networks.namespace(NEAR.namespace), networks.namespace(FAR.namespace):
        NEAR.ip(f"link add va numtxqueues 2 type veth peer vb numrxqueues 2 netns {FAR.namespace}")
        with (
            networks.devices(NEAR, FAR),
            closing(Device(NEAR)) as first,
            closing(Device(FAR)) as second,
        ):
            NEAR.shell(*(f"echo {1 << n} >/sys/class/net/va/queues/tx-{n}/xps_cpus" for n in CPUS))
            yield first, second


@contextmanager
def held_queues():
    """Each transmit queue holds its UDP. Gives a function that counts the packets in each."""
    lines = ["qdisc add dev va root handle 9: mq"]
    for n in (cpu + 1 for cpu in CPUS):
        lines += [
            f"qdisc add dev va parent 9:{n} handle {n}: prio bands 2 priomap {'1 ' * 16}",
            f"qdisc add dev va parent {n}:1 handle {n}0: plug limit {1 << 20}",
            f"filter add dev va parent {n}: protocol ip u32 match ip protocol 17 0xff flowid {n}:1",
        ]

    def lengths():
        found = {qdisc["handle"]: qdisc["qlen"] for qdisc in qdiscs(NEAR, "va")}
        return [found[f"{cpu + 1}0:"] for cpu in CPUS]

    NEAR.shell(*(f"tc {line}" for line in lines))
    try:
        yield lengths
    finally:
        NEAR.shell("tc qdisc delete dev va root")


def send_from(cpu, qp):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        qp.run(send())
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.guest(cpus=2)
@pytest.mark.parametrize("transport", [UC, UD])
def test_a_qp_changes_its_queue_only_when_it_has_nothing_there(a, b, transport):
    near, _ = connect(a, b, transport)
    for first, second in (CPUS, CPUS[::-1]):
        with held_queues() as lengths:
            send_from(first, near)
            wait_for(lambda: sum(lengths()) == 1, "the first packet")
            send_from(second, near)
            wait_for(lambda: sum(lengths()) == 2, "the second packet")
            assert lengths()[first] == 2
