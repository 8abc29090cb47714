# SPDX-License-Identifier: GPL-2.0
"""A malformed or misdirected packet is dropped and counted, and changes nothing."""

import random

import pytest

from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import RC, UC, UD, State
from verbs.support.waiting import eventually
from verbs.support.wire import Op, ScriptedPeer

pytestmark = pytest.mark.usefixtures("quiet_kernel")

STRANGERS = {4: "192.0.2.99", 6: "2001:db8::99"}


def damaged(packet, index):
    changed = bytearray(packet)
    changed[index] ^= 1
    return bytes(changed)


def malformed(peer, ip):
    """Packets that would be good requests but for one fault, by the name of that fault."""
    good = peer.packet(Op.SEND_ONLY, b"evil")
    return {
        "empty": peer.wrap(b"", seal=False),
        "half a BTH": peer.wrap(good[-20:-14], seal=False),
        "no ICRC": peer.wrap(good[-20:-8], seal=False),
        "half a RETH": peer.packet(Op.WRITE_ONLY, bytes(8)),
        "more padding than payload": peer.packet(Op.SEND_ONLY, pad=3),
        "bad ICRC": damaged(good, -1),
        "damaged payload": damaged(good, -5),
        "unknown opcode": peer.packet(0xFF, b"evil"),
        "unknown version": peer.packet(Op.SEND_ONLY, b"evil", version=1),
        "other transport": peer.packet(Op.UC_SEND_ONLY, b"evil"),
        "unknown QP": peer.packet(Op.SEND_ONLY, b"evil", qpn=0xABCDEF),
        "QP 0": peer.packet(Op.SEND_ONLY, b"evil", qpn=0),
        "wrong P_Key": peer.packet(Op.SEND_ONLY, b"evil", pkey=0x8001),
        "wrong source": peer.packet(Op.SEND_ONLY, b"evil", source=STRANGERS[ip]),
    }


@pytest.mark.parametrize("ip", [4, 6])
def test_no_qp_notices(a, b, tap, ip):
    neighbours = connect(a, b)
    peer, target = ScriptedPeer(tap, a, b.qp(), Path(ip=ip)), b.zeroes(4)
    for packet in malformed(peer, ip).values():
        peer.qp.receive(target)
        tap.inject(packet)

    reply = peer.ask(Op.SEND_ONLY, b"good")

    assert (reply.is_ack, reply.psn) == (True, peer.psn)
    peer.qp.received()
    assert target.holds(b"good")
    assert peer.qp.state() == State.RTS
    assert b.events() == []
    assert carries_data(*neighbours)


@pytest.mark.parametrize("ip", [4, 6])
def test_each_is_counted_once_under_its_reason(a, b, tap, ip):
    peer, reasons = ScriptedPeer(tap, a, b.qp(), Path(ip=ip)), {}
    before = b.device.drops()
    for fault, packet in malformed(peer, ip).items():
        tap.inject(packet)
        after = eventually(
            lambda before=before: (now := b.device.drops()) != before and now,
            f"a count of {fault}",
            3,
        )
        [(reasons[fault], rise)] = (
            (name, n - before[name]) for name, n in after.items() - before.items()
        )
        assert rise == 1, fault
        before = after

    distinct = (
        "half a BTH",
        "bad ICRC",
        "unknown opcode",
        "unknown QP",
        "wrong P_Key",
        "wrong source",
    )
    assert len({reasons[fault] for fault in distinct}) == len(distinct), reasons
    assert reasons["damaged payload"] == reasons["bad ICRC"]


def test_a_wrong_pkey_shows_in_the_port_attributes(a, b, tap):
    peer, before = ScriptedPeer(tap, a, b.qp()), b.port().bad_pkey_cntr
    peer.say(Op.SEND_ONLY, pkey=0x8001)
    assert eventually(lambda: b.port().bad_pkey_cntr - before, "a count", 3) == 1


def test_every_opcode_with_arbitrary_headers(a, b, tap):
    """The ICRC is right, so these reach the parser and the QPs, which may fail of them."""
    neighbours, chance = connect(a, b), random.Random(0)
    guard = b.zeroes(192)
    for first, kind in ((0x00, RC), (0x20, UC), (0x60, UD)):
        qp = b.qp(kind)
        for opcode in range(first, first + 32):
            qp.modify(State.RESET)
            peer = ScriptedPeer(tap, a, qp)
            qp.receive(guard.part(64, 64))
            for size in (0, 4, 12, 20, 28, 1024):
                peer.say(opcode, chance.randbytes(size))
    assert carries_data(*neighbours)
    assert guard.part(0, 64).is_zero()
    assert guard.part(128).is_zero()
