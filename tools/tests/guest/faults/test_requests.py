# SPDX-License-Identifier: GPL-2.0
"""Requests that meet a NAK, or are fetched late."""

import pytest
from verbs.support import librxedv as dv
from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import RC, UC, UD, Flag, State, Status
from verbs.support.requests import fetch_add, read, send, write

NAKS = {
    "remote-access": Status.REM_ACCESS_ERR,
    "invalid-request": Status.REM_INV_REQ_ERR,
    "remote-operation": Status.REM_OP_ERR,
}
ENDS = pytest.mark.parametrize("end", [0, 1], ids=["requester", "responder"])


def effects(near, far, request):
    """All that the programs and an administrator see of one request that fails."""
    devices = {near.endpoint.device, far.endpoint.device}
    names = "req_remote_access_errors resp_remote_access_errors req_remote_invalid_request"
    names += " resp_invalid_request rcvd_rnr_err send_rnr_err retry_rnr_exceeded_err"

    def counters():
        return [device.counter(name) for device in devices for name in names.split()]

    before = counters()
    status = near.attempt(request)
    if status != Status.RNR_RETRY_EXC_ERR:
        far.reaches(State.ERR)
    received = [done.status for done in far.receive_cq.poll(2)]
    grown = [now - then for now, then in zip(counters(), before, strict=True)]
    events = [[event for event, it in qp.endpoint.events() if it is qp] for qp in (near, far)]
    return status, received, near.state(), far.state(), events, grown


@ENDS
@pytest.mark.parametrize("fault", [*NAKS, "rnr"])
def test_it_looks_like_the_real_fault(a, peer, inject, fault, end):
    source, target = a.noise(8), peer.zeroes(16)
    good, bad, bad_receive = {
        "remote-access": (write(target, source), write(target.but(rkey=0), source), None),
        "invalid-request": (
            fetch_add(target, source, 1),
            fetch_add(target.part(1), source, 1),
            None,
        ),
        "remote-operation": (send(source), send(source), target.but(lkey=0)),
        "rnr": (send(source), send(source), None),
    }[fault]
    path = Path(rnr_retries=0)
    real, injected = (connect(a, peer, path=path, extended=True) for _ in range(2))
    if fault != "rnr":
        real[1].receive(bad_receive or target)
    injected[1].receive(target)
    inject(injected[end], fault)

    assert effects(*injected, good) == effects(*real, bad)
    assert target.is_zero()


@ENDS
@pytest.mark.parametrize("fault", NAKS)
def test_the_nth_request_fails_and_those_before_it_succeed(a, peer, inject, why, fault, end):
    pair = connect(a, peer)
    source, targets = a.noise(3000), peer.zeroes(4 * 3000).split(3000)
    inject(pair[end], f"{fault}=3rd")

    pair[0].post(*(write(target, source, id=id) for id, target in enumerate(targets)))

    statuses = [Status.SUCCESS, Status.SUCCESS, NAKS[fault], Status.WR_FLUSH_ERR]
    assert pair[0].send_cq.outcomes(4) == list(enumerate(statuses))
    assert [target.is_zero() for target in targets] == [False, False, True, True]
    why.says("injected", qp=pair[1])


@ENDS
def test_every_kind_of_request_gets_past_rnr_naks(a, peer, inject, end):
    pair = near, far = connect(a, peer, path=Path(rnr_timer=1))
    source, remote, copy = a.noise(3000), peer.zeroes(3000), a.zeroes(3000)
    word, result = peer.zeroes(8), a.zeroes(8)
    before = a.device.counter("rcvd_rnr_err")
    inject(pair[end], "rnr=30% seed=1")

    for number in range(10):
        far.receive()
        near.run(
            write(remote, source.scramble()), read(remote, copy), fetch_add(word, result, 1), send()
        )
        assert copy.holds(source)
        assert (result.word(), word.word()) == (number, number + 1)

    [rule] = dv.rules(pair[end].endpoint)
    assert len(far.receive_cq.poll(32)) == 10
    assert a.device.counter("rcvd_rnr_err") - before == rule.hits > 5


@pytest.mark.parametrize("transport", [UC, UD])
def test_transports_without_naks_have_none(a, peer, inject, transport):
    near, far = connect(a, peer, transport)
    inject(near, "remote-access=all rnr=all")
    assert carries_data(near, far)


def reused_buffer(near, far):
    """What arrives if a program overwrites its buffer as soon as it has posted it."""
    source, target = near.endpoint.zeroes(8), far.endpoint.zeroes(far.transport.header + 8)
    far.receive(target)
    near.post(send(source.store(b"original")))
    source.store(b"too soon")
    near.send_cq.successes(1)
    far.received()
    return target.load()[-8:]


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_a_late_fetch_exposes_a_buffer_that_is_reused_too_soon(a, peer, inject, transport):
    near, far = connect(a, peer, transport)
    inject(near, "late-fetch=100ms")
    assert [reused_buffer(near, far) for _ in range(3)] == [b"too soon"] * 3


def test_a_late_fetch_harms_no_correct_program(a, peer, inject):
    near, far = connect(a, peer, inline=64)
    source, target = a.zeroes(8), peer.zeroes(8)
    inject(near, "late-fetch")
    for number in range(1, 31):
        near.post(write(target, source.store_word(number), flags=Flag.SIGNALED | Flag.INLINE))
        source.clear()
    near.send_cq.successes(30)
    assert target.word() == 30
    assert carries_data(near, far)


def test_a_flush_is_not_late(a, peer, inject):
    near, _ = connect(a, peer)
    inject(near, "late-fetch=10s")
    near.post(send(id=1))
    near.modify(State.ERR)
    assert near.send_cq.outcomes(1, timeout=2) == [(1, Status.WR_FLUSH_ERR)]
