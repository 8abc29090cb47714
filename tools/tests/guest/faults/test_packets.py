# SPDX-License-Identifier: GPL-2.0
"""Packets that are dropped, duplicated, corrupted, reordered or delayed."""

import time

import pytest
from verbs.support import librxedv as dv
from verbs.support.connection import Path, carries_data, connect, join
from verbs.support.constants import MIB, RC, UC, UD, Status
from verbs.support.requests import fetch_add, read, send, write
from verbs.support.waiting import eventually
from verbs.support.wire import icrc

from faults.support import IMPATIENT, arrivals

DAMAGE = "drop=2% duplicate=2% corrupt=2% reorder=2% delay=1ms,2%"


def datagram_pair(a, peer, depth=32):
    return connect(a, peer, UD, depth=depth, receive_depth=2 * depth)


@pytest.mark.parametrize("direction", ["sent", "received"])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("drop=3rd", [1, 2, 4, 5]),
        ("duplicate=3rd", [1, 2, 3, 3, 4, 5]),
        ("corrupt=3rd", [1, 2, 4, 5]),
        ("reorder=3rd,2s", [1, 2, 4, 3, 5]),
        ("delay=150ms,3rd", [1, 2, 4, 5, 3]),
    ],
)
def test_the_nth_datagram(a, peer, inject, fault, direction, expected):
    near, far = datagram_pair(a, peer)
    before = peer.device.counter("drop_icrc")
    inject(near if direction == "sent" else far, f"{fault},{direction}")

    assert arrivals(near, far, 5) == expected
    assert peer.device.counter("drop_icrc") - before == ("corrupt" in fault)


def test_a_reordered_packet_that_nothing_follows_still_arrives(a, peer, inject):
    near, far = datagram_pair(a, peer)
    inject(near, "reorder=all")
    assert arrivals(near, far, 1) == [1]


def test_a_corrupt_packet_is_on_the_wire_with_a_wrong_icrc(a, b, tap, tidy):
    near, far = datagram_pair(b, a)
    dv.inject_qp(near, "corrupt=2nd")
    assert arrivals(near, far, 3) == [1, 3]
    packets = [tap.next().raw for _ in range(3)]
    assert [icrc(packet[:-4]) == packet[-4:] for packet in packets] == [True, False, True]


def test_the_same_seed_gives_the_same_drops(a, peer, inject):
    def survivors(seed):
        near, far = datagram_pair(a, peer, 200)
        inject(near, f"drop=25% seed={seed}")
        return arrivals(near, far, 200)

    first = survivors(7)
    assert 120 < len(first) < 180
    assert survivors(7) == first
    assert survivors(8) != first


def test_the_drops_of_one_qp_do_not_depend_on_the_traffic_of_another(a, b, tidy):
    def survivors(others):
        dv.inject(a, "drop=25% seed=7")
        (near, far), second = datagram_pair(a, b, 100), datagram_pair(a, b)
        arrivals(*second, others)
        found = arrivals(near, far, 100)
        dv.clear(a)
        for qp in near, second[0]:
            qp.destroy()
        return found

    assert survivors(1) == survivors(20)


@pytest.mark.parametrize("direction", ["sent", "received"])
def test_rc_delivers_everything_once_despite_all_of_them(a, peer, inject, direction):
    near, far = connect(a, peer, path=Path(timeout=16))
    faults = " ".join(f"{fault},{direction}" for fault in DAMAGE.split())
    inject(near, f"{faults} seed=1")
    inject(far, f"{faults} seed=2")
    source, remote, copy = a.noise(MIB // 2), peer.zeroes(MIB // 2), a.zeroes(MIB // 2)
    word, result = peer.zeroes(8), a.zeroes(8)
    resent = a.device.counter("completer_retry_err")

    near.run(write(remote, source), read(remote, copy), timeout=60)
    for _ in range(4):
        near.run(*[fetch_add(word, result, 1)] * 25, timeout=60)

    assert copy.holds(source)
    assert word.word() == 100
    assert all(rule.hits for rule in dv.rules(a) + dv.rules(peer))
    assert a.device.counter("completer_retry_err") > resent


def test_uc_loses_the_whole_message(a, peer, inject):
    near, far = connect(a, peer, UC)
    inject(near, "drop=2nd")
    source, target = a.noise(3000), peer.zeroes(3000)
    far.receive(target)
    near.run(send(source, imm=1), send(source, imm=2))
    assert far.received().value == 2


def test_total_loss_ends_in_the_error_of_a_dead_link(a, peer, inject, why):
    near, far = connect(a, peer, path=IMPATIENT)
    inject(near, "drop=all")
    before = a.device.counter("retry_exceeded_err")
    far.receive()

    assert near.attempt(send()) == Status.RETRY_EXC_ERR
    assert a.device.counter("retry_exceeded_err") == before + 1
    why.says("injected", "faults are injected into the packets", qp=near)


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("direction", ["sent", "received"])
def test_a_delay_is_in_the_round_trip_until_it_is_cleared(a, peer, inject, end, direction):
    pair = connect(a, peer, path=Path(timeout=20))
    request = write(peer.zeroes(8), a.noise(8))

    def round_trip():
        start = time.monotonic()
        pair[0].run(request)
        return time.monotonic() - start

    inject(pair[end], f"delay=300ms,{direction}")
    assert round_trip() > 0.3
    dv.clear(pair[end].endpoint, dv.Target.QP, pair[end].number)
    eventually(lambda: round_trip() < 0.15, "a short round trip", 3)


def test_a_delayed_ack_outlives_its_qp(a, peer, inject):
    """Programs end as soon as they have received their last message."""
    near, far = connect(a, peer, path=Path(timeout=22))
    inject(far, "delay=5s")
    far.receive()
    near.post(send())
    far.received()
    far.destroy()
    near.send_cq.successes(1, timeout=3)


def test_a_delay_keeps_the_ack_before_the_reply(a, peer, inject):
    cq = a.cq()
    near, far = a.qp(send_cq=cq, receive_cq=cq), peer.qp()
    join(near, far)
    inject(far, "delay=2ms")
    for _ in range(20):
        near.receive(id=2)
        far.receive()
        near.post(send(id=1))
        far.received()
        far.run(send())
        assert [done.id for done in cq.successes(2)] == [1, 2]


def test_delayed_packets_take_only_so_much_memory(a, b, tidy):
    near, _ = connect(a, b, UC, Path(mtu=4096))
    dv.inject_qp(near, "delay=10s")
    before = a.device.counter("send_err")
    near.run(*[write(b.zeroes(MIB), a.zeroes(MIB))] * 20, timeout=60)

    lost = (a.device.counter("send_err") - before) * 4096
    assert 4 * MIB <= lost < 16 * MIB
    assert carries_data(*connect(a, b, RC))
