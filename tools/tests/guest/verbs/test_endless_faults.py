# SPDX-License-Identifier: GPL-2.0
"""A page fault on on-demand memory that does not end holds up only its own QP."""

import time
from contextlib import closing, contextmanager

import pytest
from stability.support.worker import Worker

from harness.lab import networks
from verbs.support.absent import faulting_workers, on_fuse, on_userfaultfd
from verbs.support.connection import Path, carries_data, connect, join
from verbs.support.constants import PAGE, Access, State, Status
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.memory import noise
from verbs.support.requests import read, write
from verbs.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("quiet_kernel")

PAGED = Access.FULL | Access.ON_DEMAND
DATA = noise(3 * PAGE)
KINDS = pytest.mark.parametrize("kind", [on_fuse, on_userfaultfd])


def until_stuck():
    eventually(faulting_workers, "a page fault")


def until_released():
    eventually(lambda: not faulting_workers(), "the page fault to be given up")


@KINDS
@pytest.mark.parametrize("half", ["requester", "responder"])
def test_all_else_goes_on_and_so_does_the_qp_afterwards(a, b, kind, half):
    near, far = connect(a, b, path=Path(timeout=20))
    target = b.zeroes(len(DATA))
    with kind(DATA) as absent:
        source = a.register(absent.span, PAGED)
        poster, request = (
            (near, write(target, source)) if half == "requester" else (far, read(source, target))
        )
        poster.post(request)
        until_stuck()

        assert near.shown()["state"] == "RTS"
        assert near.state() == State.RTS
        # These also map memory, which needs the lock that a fault begins with.
        other, _ = connect(a, b)
        here, there = a.noise(PAGE, PAGED), b.zeroes(PAGE, PAGED)
        other.run(write(there, here))
        assert there.holds(here)
        assert poster.send_cq.poll() == []

        absent.supply()
        poster.send_cq.successes(1)
        assert target.holds(DATA)


@KINDS
@pytest.mark.parametrize("end", ["error", "reset", "destroy"])
def test_the_qp_and_the_region_can_be_given_up(a, b, kind, end):
    near, far = connect(a, b)
    with kind(DATA) as absent:
        source = a.register(absent.span, PAGED)
        near.post(write(b.zeroes(len(DATA)), source, id=1))
        until_stuck()

        source.mr.destroy()
        if end == "destroy":
            near.destroy()
        else:
            if end == "error":
                near.modify(State.ERR)
                assert near.send_cq.outcomes(1) == [(1, Status.WR_FLUSH_ERR)]
            for qp in near, far:
                qp.modify(State.RESET)
            assert carries_data(*join(near, far))
        until_released()


def test_a_fault_that_fails_in_the_end_fails_its_request(a, b):
    near, _ = connect(a, b)
    with on_fuse(DATA) as absent:
        near.post(write(b.zeroes(len(DATA)), a.register(absent.span, PAGED)))
        until_stuck()
    assert near.send_cq.next().status == Status.LOC_PROT_ERR


@pytest.mark.guest(icount=True)
def test_the_peer_is_not_blamed_for_a_slow_fault(a, b):
    near, _ = connect(a, b, path=Path(timeout=14, retries=1))
    source = b.noise(len(DATA))
    with on_userfaultfd(DATA) as absent:
        target = a.register(absent.span, PAGED)
        near.post(read(source, target))
        time.sleep(30)
        assert near.send_cq.poll() == []
        absent.supply()
        near.send_cq.successes(1)
        assert target.holds(source)


@contextmanager
def stuck_process(node):
    """Another process, with a QP on `node` that waits for a page."""

    def steps(span):
        with closing(Device(node)) as device, Endpoint(device) as endpoint:
            near, _ = connect(endpoint, endpoint)
            near.post(write(endpoint.zeroes(span.size), endpoint.register(span, PAGED)))
            while True:
                yield

    with on_fuse(DATA) as absent, Worker(steps(absent.span), pause=0.1) as worker:
        try:
            worker.advance()
            until_stuck()
            yield worker
        finally:
            absent.supply()


def connections(node):
    return node.run(
        "rdma", "-dd", "resource", "show", "qp", "link", f"{node.device}/1", timeout=20
    ).count("type RC")


def test_the_qps_can_be_listed_and_the_process_killed():
    with networks.single() as node, stuck_process(node) as process:
        assert connections(node) == 2
        process.kill()
        eventually(lambda: connections(node) == 0, "the QPs of the process to go")
        until_released()


def test_the_link_can_be_removed():
    with networks.single() as node, stuck_process(node):
        with node.start("rdma", "link", "delete", node.device) as deletion:
            assert deletion.status(30) == 0
        assert not networks.device_exists(node.device)
        until_released()
