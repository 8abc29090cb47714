# SPDX-License-Identifier: GPL-2.0
"""With a peer on another machine, the device itself makes up the NAK that a request meets."""

import pytest
from verbs.support import librxedv as dv
from verbs.support.connection import PATIENT, Path
from verbs.support.constants import Status
from verbs.support.requests import read, send, write

from faults.test_packets import DAMAGE
from faults.test_requests import NAKS

pytestmark = [pytest.mark.guest(peer="c"), pytest.mark.timeout(300)]


@pytest.mark.parametrize("fault", NAKS)
def test_a_request_that_is_sent(near, far, fault):
    qp = far.join(near.qp(), PATIENT)
    remote, source = far.offer(bytes(3000)), near.noise(3000)
    dv.inject_qp(qp, f"{fault}=3rd")

    qp.post(*(write(remote, source, id=id) for id in range(4)))

    statuses = [Status.SUCCESS, Status.SUCCESS, NAKS[fault], Status.WR_FLUSH_ERR]
    assert qp.send_cq.outcomes(4) == list(enumerate(statuses))


@pytest.mark.parametrize("fault", NAKS)
def test_a_request_that_is_received(near, far, fault):
    qp = far.join(near.qp(), PATIENT)
    for _ in range(2):
        qp.receive(near.zeroes(8))
    dv.inject_qp(qp, f"{fault}=2nd")

    far.send(b"first", b"second")

    assert far.statuses(2) == [Status.SUCCESS, NAKS[fault]]


@pytest.mark.parametrize(
    ("retries", "status"), [(0, Status.RNR_RETRY_EXC_ERR), (1, Status.SUCCESS)]
)
def test_an_rnr_nak_uses_up_one_retry(near, far, retries, status):
    qp = far.join(near.qp(), Path(rnr_retries=retries))
    far.receive()
    before = near.device.counter("rcvd_rnr_err")
    dv.inject_qp(qp, "rnr")

    assert qp.attempt(send()) == status
    assert near.device.counter("rcvd_rnr_err") == before + 1


def test_damaged_packets(near, far):
    qp = far.join(near.qp(), Path(timeout=16))
    remote, source, copy = far.offer(bytes(300_000)), near.noise(300_000), near.zeroes(300_000)
    dv.inject_qp(qp, f"{DAMAGE} seed=1")

    qp.run(write(remote, source), read(remote, copy), timeout=120)

    assert copy.holds(source)
    assert all(rule.hits for rule in dv.rules(near))
