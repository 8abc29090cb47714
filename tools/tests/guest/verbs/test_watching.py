# SPDX-License-Identifier: GPL-2.0
"""Tracepoints, the counters of a QP, and its line in `rdma resource`."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import pytest

from harness.lab.networks import GUEST
from harness.lab.tracing import traced
from verbs.support.connection import PATIENT, Path, aim, carries_data, connect, join
from verbs.support.constants import MIB, RC, UD, State, Status
from verbs.support.requests import read, send, write
from verbs.support.wire import Op, ScriptedPeer

pytestmark = pytest.mark.usefixtures("quiet_kernel")

HASTY = Path(timeout=12, retries=2)


def of(events, name, qp):
    return [e for e in events if e.name == f"rxe_{name}" and e.number("qpn") == qp.number]


def packets(events):
    """Each packet of these runs, as its opcode, PSN and payload."""
    return [
        (event.number("opcode"), event.number("psn") + index, event.number("payload"))
        for event in events
        for index in range(event.number("count"))
    ]


def test_a_message_is_traced_from_end_to_end(a, b):
    with traced("rxe:*") as events:
        near, far = connect(a, b)
        far.receive(b.zeroes(5000), id=2)
        near.run(send(a.noise(5000), id=1))
        far.received()
    opcodes = [Op.SEND_FIRST, *[Op.SEND_MIDDLE] * 3, Op.SEND_LAST]
    message = list(
        zip(opcodes, range(PATIENT.psn, PATIENT.psn + 5), [1024] * 4 + [904], strict=True)
    )
    # On a slow machine, probes may follow.
    assert packets(of(events, "tx", near))[:5] == packets(of(events, "rx", far))[:5] == message
    assert (Op.ACK, PATIENT.psn + 4, 0) in packets(of(events, "rx", near))
    steps = [(event.fields["from"], event.fields["to"]) for event in of(events, "qp_state", near)]
    assert steps == [("RESET", "INIT"), ("INIT", "RTR"), ("RTR", "RTS")]
    for qp, id in ((near, 1), (far, 2)):
        [done] = of(events, "completion", qp)
        assert [done.number(field) for field in ("wr_id", "status", "length")] == [id, 0, 5000]


def test_loss_is_traced(a, b):
    near, far = connect(a, b, RC, HASTY)
    far.modify(State.RESET)
    with traced("rxe:*") as events:
        assert near.attempt(send()) == Status.RETRY_EXC_ERR
    resent = [event.fields for event in of(events, "retransmit", near)]
    fields = {"reason": "local_ack_timeout_err", "psn": str(HASTY.psn), "outstanding": "1"}
    timeout = {"qpn": str(near.number), **fields}
    probe = {**timeout, "reason": "tail_loss_probes"}
    assert [fields for fields in resent if fields != probe] == [timeout] * 2
    dropped = [event.fields["reason"] for event in of(events, "drop", far)]
    assert dropped == ["drop_qp_state"] * (1 + len(resent))
    assert [event.fields["to"] for event in of(events, "qp_state", near)] == ["ERR"]


def test_the_window_is_traced_as_it_grows_and_falls(a, b):
    near, far = connect(a, b, RC, Path(timeout=16, retries=1))
    with traced("rxe:rxe_window") as events:
        near.run(write(b.zeroes(MIB), a.noise(MIB)))
        far.modify(State.RESET)
        assert near.attempt(send()) == Status.RETRY_EXC_ERR
    windows = [event.number("window") for event in of(events, "window", near)]
    assert windows[0] < max(windows) > windows[-1]
    assert all(one != following for one, following in pairwise(windows))


def test_a_packet_for_no_qp_is_traced(a, b, tap):
    peer = ScriptedPeer(tap, a, b.qp())
    peer.qp.receive()
    with traced("rxe:rxe_drop") as events:
        peer.say(Op.SEND_ONLY, qpn=0xABCDEF)
        peer.ask(Op.SEND_ONLY)
    assert {"qpn": str(0xABCDEF), "reason": "drop_no_qp", "count": "1"} in [
        e.fields for e in events
    ]


@contextmanager
def bound(qp):
    """Gives `qp` counters of its own, and yields the way to read them."""
    node = qp.endpoint.node
    statistic, link = ["rdma", "-j", "statistic", "qp"], ["link", f"{node.device}/1"]

    def sets():
        return json.loads(node.run(*statistic, "show", *link))

    node.run(*statistic, "bind", *link, "lqpn", qp.number)
    yield lambda: sets()[0]
    node.run(*statistic, "unbind", *link, "cntn", sets()[0]["cntn"])
    assert sets() == []


def test_a_qp_counts_for_itself_and_for_its_port(a, b):
    (near, far), others = connect(a, b), connect(a, b)
    before = a.device.counter("rdma_sends")
    with bound(near) as counters:
        assert all(carries_data(*qps) for qps in ((near, far), others, (near, far)))
        found = counters()
        assert (found["rdma_sends"], found["rdma_recvs"]) == (2, 0)
        assert min(found["sent_pkts"], found["rcvd_pkts"]) >= 2
        assert a.device.counter("rdma_sends") == before + 3
    assert carries_data(near, far)
    assert a.device.counter("rdma_sends") == before + 4


def test_counters_can_be_bound_automatically(a, b):
    statistic, link = ["rdma", "-j", "statistic", "qp"], ["link", f"{a.node.device}/1"]
    GUEST.run(*statistic, "set", *link, "auto", "type", "on")
    try:
        pairs = [connect(a, b, transport) for transport in (RC, RC, UD)]
        assert all(carries_data(*pair) for pair in pairs)
        sets = json.loads(GUEST.run(*statistic, "show", *link))
        assert {each["qp-type"]: each["rdma_sends"] for each in sets} == {"RC": 2, "UD": 1}
        for near, _ in pairs:
            near.destroy()
        assert json.loads(GUEST.run(*statistic, "show", *link)) == []
    finally:
        GUEST.run(*statistic, "set", *link, "auto", "off")


def test_a_qp_that_two_threads_move_at_once_is_bound_once(a):
    """ib_core would never release the second binding."""
    statistic, link = ["rdma", "-j", "statistic", "qp"], ["link", f"{a.node.device}/1"]
    cq, together = a.cq(), threading.Barrier(2)

    def move(qp):
        together.wait()
        with contextlib.suppress(OSError):
            qp.modify(State.INIT, **PATIENT.steps(qp, a.node.ipv4, 17)[State.INIT])

    GUEST.run(*statistic, "set", *link, "auto", "type", "on")
    try:
        with ThreadPoolExecutor(2) as pool:
            for _ in range(200):
                qp = a.qp(send_cq=cq, receive_cq=cq)
                list(pool.map(move, [qp, qp]))
                assert qp.state() == State.INIT
                qp.destroy()
        assert json.loads(GUEST.run(*statistic, "show", *link)) == []
    finally:
        GUEST.run(*statistic, "set", *link, "auto", "off")


def test_a_qp_shows_its_progress(a, b):
    near, far = connect(a, b)
    near.run(write(b.zeroes(3000), a.noise(3000)))
    far.modify(State.RESET)
    near.post(send())
    shown = near.shown()
    psns = [int(shown[name]) - PATIENT.psn for name in ("unacked_psn", "sq-psn", "rq-psn")]
    assert psns == [3, 4, 0]
    assert int(shown["window"]) > 0
    assert 0 < int(shown["rtt_ns"]) < 10**10
    assert "error" not in shown


def wrong_key(a, b, near, far):
    near.post(read(b.zeroes(8).but(rkey=0xFFFFFF00), a.zeroes(8)))


def short_receive(a, b, near, far):
    far.receive()
    near.post(send(a.noise(8)))


def silence(a, b, near, far):
    far.modify(State.ERR)
    near.post(send())


def bad_buffer(a, b, near, far):
    near.post(send(a.memory(8)))


@pytest.mark.parametrize(
    ("mishap", "here", "there"),
    [
        (wrong_key, "remote_access_error", "peer_access_error"),
        (short_receive, "remote_invalid_request", "local_length_error"),
        (silence, "retry_exceeded", "requested"),
        (bad_buffer, "local_protection_error", None),
    ],
)
def test_a_qp_shows_why_it_stopped(a, b, mishap, here, there):
    near, far = join(a.qp(), b.qp(), HASTY if mishap is silence else PATIENT)
    mishap(a, b, near, far)
    assert near.send_cq.next().status != Status.SUCCESS
    near.modify(State.ERR)
    assert (near.shown().get("error"), far.shown().get("error")) == (here, there)
    near.modify(State.RESET)
    aim(near, far)
    assert "error" not in near.shown()
