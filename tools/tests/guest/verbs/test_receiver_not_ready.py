# SPDX-License-Identifier: GPL-2.0
"""Messages that arrive before their receive."""

import time

import pytest

from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import RC, UC, State, Status
from verbs.support.requests import send, write
from verbs.support.waiting import eventually
from verbs.support.wire import Op, ScriptedPeer, aeth

RNR_NAK = 0x20


@pytest.mark.parametrize("operation", ["send", "write"])
def test_unlimited_retries_outlast_a_late_receive(a, b, operation):
    # No ordinary retry is allowed, as waiting for a receive must not use any.
    near, far = connect(a, b, RC, Path(retries=0, timeout=20))
    source, target = a.noise(5000), b.zeroes(5000)
    before = a.device.counter("rcvd_rnr_err")

    near.post(send(source) if operation == "send" else write(target, source, imm=1))
    eventually(lambda: a.device.counter("rcvd_rnr_err") > before + 16, "many RNR NAKs")
    assert near.send_cq.poll() == []
    far.receive(target)

    assert near.send_cq.next().status == Status.SUCCESS
    assert far.received().size == 5000
    assert target.holds(source)


@pytest.mark.parametrize("retries", [0, 1, 6])
def test_finite_retries_run_out(a, b, tap, retries):
    near, far = connect(a, b, RC, Path(rnr_retries=retries))
    near.post(send(id=1))

    assert near.send_cq.outcomes(1) == [(1, Status.RNR_RETRY_EXC_ERR)]
    assert (near.state(), far.state()) == (State.ERR, State.RTS)
    for _ in range(retries + 1):
        assert tap.next().syndrome == RNR_NAK | Path.rnr_timer
    with pytest.raises(TimeoutError):
        tap.next(timeout=0.1)


def test_the_sender_waits_as_long_as_the_receiver_asks(a, b):
    near, _ = connect(a, b, RC, Path(rnr_retries=2, rnr_timer=28))
    start = time.monotonic()
    assert near.attempt(send()) == Status.RNR_RETRY_EXC_ERR
    assert time.monotonic() - start >= 2 * 0.16384


def test_each_message_has_all_the_retries(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp(), Path(rnr_retries=1, timeout=0))
    for index in range(3):
        peer.qp.post(send())
        assert peer.hear().psn == peer.psn + index
        assert peer.ask(Op.ACK, aeth(RNR_NAK | 1, index), ahead=index).psn == peer.psn + index
        peer.say(Op.ACK, aeth(0x1F, index + 1), ahead=index)
        assert peer.qp.send_cq.next().status == Status.SUCCESS


def test_uc_drops_the_message_and_takes_the_next(a, b):
    near, far = connect(a, b, UC)
    near.run(send(a.noise(5000)))
    assert far.receive_cq.stays_empty()
    assert carries_data(near, far)
