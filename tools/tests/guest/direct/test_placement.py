# SPDX-License-Identifier: GPL-2.0
"""Each setting takes effect, as the kernel's network and memory code see it."""

import re
from typing import NamedTuple

import pytest

from harness.lab.process import ProgramError
from harness.lab.tracing import traced

pytestmark = pytest.mark.guest(nodes=(1, 1))

NEIGHBOUR = "192.0.2.9"
#: Ethernet, IPv4, UDP, BTH, DETH and ICRC.
EMPTY_DATAGRAM = 14 + 20 + 8 + 12 + 8 + 4


class Outcome(NamedTuple):
    #: What the library said.
    told: dict
    #: The nodes that have pages of the send ring, and of the receive ring.
    rings: list
    #: The kinds of task that handed the datagrams to the interface, with their CPUs.
    senders: set


@pytest.fixture
def place(single, example):
    """Runs the example on CPU 0, which is in node 0."""
    single.ip(f"neighbour replace {NEIGHBOUR} lladdr 02:00:00:00:00:09 dev {single.netdev}")

    # So that each datagram is an event of its own.
    single.shell(f"echo 0 >/sys/class/infiniband/{single.device}/tx_batching")

    def run(*settings):
        with traced("net:net_dev_queue") as events:
            output = single.run("taskset", "-c", 0, example, single.device, NEIGHBOUR, *settings)
        sent = [event for event in events if event.number("len") == EMPTY_DATAGRAM]
        assert len(sent) == 4
        rings = [re.findall(r" N(\d)=(\d+)", line) for line in re.findall("ring: .*", output)]
        send, receive, _cq = sorted(rings, key=lambda ring: -sum(int(pages) for _, pages in ring))
        return Outcome(
            {
                name: int(value, 0)
                for name, value in re.findall(r"(\w+)=(-?\w+)", re.sub("ring: .*", "", output))
            },
            [{int(node) for node, _ in ring} for ring in (send, receive)],
            {(event.task.partition("/")[0], event.cpu) for event in sent},
        )

    return run


def fails(place, complaint, *settings):
    with pytest.raises(ProgramError, match=f"create the QP: {complaint}"):
        place(*settings)


def test_nothing_set(place):
    outcome = place()
    assert (outcome.rings, outcome.senders) == ([{0}, {0}], {("placement", 0)})
    assert {
        "fetch_add": 2,
        "swap": 0,
        "compare_swap": 2,
        "engine": -1,
    }.items() <= outcome.told.items()


@pytest.mark.parametrize("engine", [0, 1])
def test_the_engine_sends_when_the_doorbell_does_not(place, engine):
    outcome = place(f"engine={engine}", "sq=none")
    assert (outcome.rings, outcome.senders) == ([{0}, {0}], {("kworker", engine)})


@pytest.mark.parametrize(("sq", "rq"), [(1, 0), (0, 1), (1, 1)])
def test_each_ring_goes_to_its_engines_node(place, sq, rq):
    flags = ["none", "enable,require"]
    outcome = place("engine=1", f"sq=express,{flags[sq]}", f"rq={flags[rq]}")
    assert (outcome.rings, outcome.senders) == ([{sq}, {rq}], {("placement", 0)})
    assert (outcome.told["sq_node"], outcome.told["rq_node"]) == (sq, rq)


def test_an_express_receive_queue_cannot_be_had(place):
    assert place("rq=express").told["rq_flags"] == 0
    fails(place, "Operation not supported", "rq=express,require")


@pytest.mark.guest(nodes=(1, 0))
def test_a_node_that_has_no_memory(place):
    outcome = place("engine=1", "sq=enable")
    assert (outcome.rings[0], outcome.told["sq_flags"], outcome.told["sq_node"]) == ({0}, 0, 0)
    fails(place, "Cannot allocate memory", "engine=1", "sq=enable,require")
