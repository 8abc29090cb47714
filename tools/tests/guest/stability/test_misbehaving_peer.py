# SPDX-License-Identifier: GPL-2.0
"""Whatever a peer sends, it stays within its rights, and another's data keeps moving."""

import random
import socket
import struct

import pytest
from verbs.support.connection import QKEY, Path, connect
from verbs.support.constants import MIB, PAGE, RC, UC, UD, Access, State, Status
from verbs.support.requests import Destination, read, send, write
from verbs.support.waiting import eventually
from verbs.support.wire import ROCE_PORT, Nak, Op, ScriptedPeer, aeth, reth, transport_packet

CNP = 0x81
FIRST_OPCODES = {RC: 0x00, UC: 0x20, UD: 0x60}
UDP_SEGMENT = 103
MAP_NORESERVE = 0x4000


class Fenced:
    """A page that the peer may use, between two that it may not."""

    def __init__(self, endpoint):
        self._memory = endpoint.memory(3 * PAGE)
        self.inside = endpoint.register(self._memory.part(PAGE, PAGE))

    def intact(self):
        return self._memory.part(0, PAGE).is_zero() and self._memory.part(2 * PAGE).is_zero()


def afresh(tap, a, qp, **options):
    """A new connection for a QP that may have failed."""
    qp.modify(State.RESET)
    return ScriptedPeer(tap, a, qp, **options)


def dropping(device, reasons, count):
    """Returns a function that waits until `count` more packets were dropped for these reasons."""

    def total():
        return sum(device.counter(f"drop_{reason}") for reason in reasons.split())

    goal = total() + count
    return lambda: eventually(lambda: total() >= goal, f"{count} drops for {reasons}")


def test_a_write_that_is_cut_short_anywhere(a, b, tap, bystander):
    """Each has a good ICRC."""
    qp, target = b.qp(), b.zeroes(PAGE)
    for _ in bystander.meanwhile():
        peer = afresh(tap, a, qp)
        whole = transport_packet(Op.WRITE_ONLY, qp.number, peer.psn, reth(target.part(0, 8)))
        dropped = dropping(b.device, "length", len(whole))
        for size in range(len(whole)):
            tap.inject(peer.wrap(whole[:size]))
        dropped()
        assert qp.state() == State.RTS

        tap.inject(peer.wrap(whole + b"half"))
        assert peer.hear().syndrome == Nak.INVALID_REQUEST
        assert target.is_zero()


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_a_packet_that_is_larger_than_any_mtu(a, b, tap, bystander, transport):
    qp, target = b.qp(transport), b.zeroes(2 * PAGE)
    header = struct.pack("!II", QKEY, 1) if transport == UD else b""
    for _ in bystander.meanwhile():
        peer = afresh(tap, a, qp, path=Path(mtu=4096))
        qp.receive(target)
        peer.say(FIRST_OPCODES[transport] | Op.SEND_ONLY, header + b"x" * 4100)
        peer.say(FIRST_OPCODES[transport] | Op.SEND_ONLY, header + b"good")

        done = qp.receive_cq.next()
        assert done.status or done.size == transport.header + 4
        assert b"xxxx" not in target.load()


@pytest.mark.parametrize("ip", [4, 6])
def test_fragmented_giants_and_batches_of_crumbs(a, b, tap, bystander, ip):
    """An ordinary UDP socket can send both."""
    peer = ScriptedPeer(tap, a, b.qp(), Path(ip=ip))
    packet = transport_packet(Op.SEND_ONLY, peer.qp.number, peer.psn)
    with a.node.entered():
        sender = socket.socket({4: socket.AF_INET, 6: socket.AF_INET6}[ip], socket.SOCK_DGRAM)
    with sender:
        sender.connect((b.node.address(ip), ROCE_PORT))
        for _ in bystander.meanwhile():
            sizes = (1, 11, 12, 15, 16, 17, 1000)
            dropped = dropping(b.device, "length icrc ip_header", 2 + 40 * len(sizes))
            for size in (9000, 65000):
                sender.send(packet.ljust(size, b"x"))
            for size in sizes:
                segments = (socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", size))
                sender.sendmsg([packet.ljust(size, b"x")[:size] * 40], [segments])
            dropped()
    assert peer.qp.state() == State.RTS


def enter(state, tap, a, qp, memory):
    """Takes a QP to `state`, with a receive and, where that is possible, a READ under way."""
    qp.modify(State.RESET)
    peer = ScriptedPeer(tap, a, qp, until=min(state, State.RTS))
    if state != State.RESET:
        qp.receive(memory)
    if state >= State.RTS and qp.transport == RC:
        qp.post(read(memory, memory))
    if state == State.SQE:
        to = Destination(qp.endpoint.ah(a.node.ipv4), peer.QPN, QKEY)
        qp.post(send(memory.but(lkey=0), to=to if qp.transport == UD else None))
        qp.reaches(state)
    elif state > State.RTS:
        qp.modify(state)
    return peer


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_every_opcode_in_every_state(a, b, tap, bystander, transport):
    """The headers name real memory, and the payloads reach to its very end or beyond."""
    qp, fenced, first = b.qp(transport), Fenced(b), FIRST_OPCODES[transport]
    end = fenced.inside.part(PAGE - 8, 8)
    opcodes = {*range(first, first + 32), *FIRST_OPCODES.values(), CNP, 0xFF}
    header = struct.pack("!II", QKEY, 1) if transport == UD else reth(end)
    bodies = header, header + b"12345678", header + b"x" * 12, b"x" * 1024
    states = [state for state in State if (state, transport) != (State.SQE, RC)]

    for number in bystander.meanwhile(len(states)):
        state = states[number % len(states)]
        deaf = state in (State.RESET, State.INIT, State.ERR)
        peer = enter(state, tap, a, qp, fenced.inside.clear().part(PAGE - 64))
        for opcode in opcodes:
            peer.psn = qp.query().rq_psn
            for body in bodies[opcode % 4], bodies[opcode // 4 % 4]:
                peer.say(opcode, body)
            if (now := qp.state()) != state:
                assert (now, deaf) == (State.ERR, False), (state, opcode)
                qp.send_cq.poll(8), qp.receive_cq.poll(8)
                peer = enter(state, tap, a, qp, fenced.inside.part(PAGE - 64))
        assert fenced.intact(), state
        assert fenced.inside.is_zero() or not deaf, state


def test_wrong_keys_and_lengths(a, b, tap, bystander):
    qp, fenced, chance = b.qp(), Fenced(b), random.Random(0)
    good = fenced.inside
    targets = [
        *(good.part(0, 1024 + 8).but(rkey=good.rkey ^ 1 << bit) for bit in range(0, 32, 3)),
        *(good.part(0, size) for size in (PAGE + 1, 2**31 - 1, 2**31, 2**32 - 1)),
        *(good.part(offset, 1024 + 8) for offset in (-1, PAGE - 1024, 2**63, -good.address)),
    ]
    for number in bystander.meanwhile(2 * len(targets)):
        peer = afresh(tap, a, qp, path=Path(psn=chance.randrange(2**24)))
        header = reth(targets[number // 2 % len(targets)])
        request = (Op.READ, header) if number % 2 else (Op.WRITE_FIRST, header + b"x" * 1024)
        reply = peer.ask(*request)
        assert reply.opcode == Op.ACK, number
        assert reply.syndrome in (Nak.ACCESS, Nak.INVALID_REQUEST), number
    assert fenced.intact()
    assert good.is_zero()


def test_wrong_psns_neither_write_nor_complete(a, b, tap, bystander):
    path = Path(psn=2**23, timeout=0)
    peer, target = ScriptedPeer(tap, a, b.qp(), path), b.zeroes(8)
    peer.qp.post(send())
    for _ in bystander.meanwhile():
        for ahead in (2, 1000, 2**22, 2**23 - 1, -(2**23), -(2**22), -1000, -2):
            peer.say(Op.WRITE_ONLY, reth(target) + b"12345678", ahead=ahead)
            peer.say(Op.READ_RESPONSE_ONLY, aeth(0) + b"data", ahead=ahead)
            for syndrome in (0, 0x20, *Nak):
                peer.say(Op.ACK, aeth(syndrome), ahead=ahead)
    assert peer.qp.send_cq.stays_empty()
    assert target.is_zero()

    peer.say(Op.ACK, aeth(0))
    peer.qp.send_cq.successes(1)


def test_a_response_that_is_longer_than_its_read(a, b, tap, bystander):
    memory = b.zeroes(PAGE)
    for _ in bystander.meanwhile():
        peer = ScriptedPeer(tap, a, b.qp())
        peer.qp.post(read(memory, memory.part(0, 8)))
        assert peer.hear().opcode == Op.READ
        peer.say(Op.READ_RESPONSE_ONLY, aeth(0) + b"x" * 1024)
        assert peer.qp.send_cq.next().status == Status.BAD_RESP_ERR
    assert memory.part(8).is_zero()


def test_a_flood_of_early_packets_is_not_all_kept(a, b, tap, bystander):
    """A QP keeps 8 MiB, and each of these takes more than 4 KiB."""
    peer, count = ScriptedPeer(tap, a, b.qp(), Path(mtu=4096)), 2100
    dropped = dropping(b.device, "early", count - 2048)
    for number in bystander.meanwhile(count):
        peer.say(Op.SEND_MIDDLE, bytes(4096), ahead=1 + number, ack_request=False)
    dropped()


def test_a_flood_of_packets_that_each_ask_for_work(a, b, tap, bystander):
    peer, memory = ScriptedPeer(tap, a, b.qp()), b.zeroes(PAGE)
    assert peer.ask(Op.WRITE_ONLY, reth(memory.part(0, 0))).is_ack
    peer.qp.post(send(memory))
    packets = (
        peer.packet(Op.READ, reth(memory.part(0, 1024))),
        peer.packet(Op.SEND_ONLY, ahead=1),
        peer.packet(CNP, bytes(16)),
        peer.packet(Op.ACK, aeth(0x21)),
        peer.packet(Op.SEND_ONLY, qpn=0xABCDEF),
    )
    before = b.device.counter("duplicate_request")
    for _ in bystander.meanwhile(10):
        for packet in packets * 50:
            tap.inject(packet)
    eventually(lambda: b.device.counter("duplicate_request") - before >= 500, "the repeats")


@pytest.mark.parametrize("victim", ["wrong key", "slow memory"])
def test_a_flood_at_the_full_rate(a, b, bystander, victim):
    """Nothing slows a UC sender down."""
    near, _ = connect(a, b, UC, Path(mtu=4096))
    source, target = a.noise(MIB), b.zeroes(MIB, Access.FULL | Access.ON_DEMAND)
    request = write(target.but(rkey=target.rkey ^ (victim == "wrong key")), source)
    near.post(*[request] * 4)
    for _ in bystander.meanwhile(16):
        near.run(request, timeout=60)
    assert target.is_zero() == (victim == "wrong key")


@pytest.mark.parametrize(
    ("paging", "size"), [(Access.NONE, 16 * MIB), (Access.ON_DEMAND, 2**31)], ids=["pinned", "2GiB"]
)
def test_huge_reads_hold_up_neither_others_nor_destruction(a, b, tap, bystander, paging, size):
    peer = ScriptedPeer(tap, a, b.qp(), Path(mtu=4096, reads=128))
    source = b.register(b.memory(size, flags=MAP_NORESERVE), Access.REMOTE_READ | paging)
    packets = size // 4096
    requests = min(2**23 // packets - 1, 512)
    before = a.device.counter("drop_no_qp")

    def responses():
        return a.device.counter("drop_no_qp") - before

    for number in range(requests):
        peer.say(Op.READ, reth(source), ahead=number * packets)
    eventually(responses, "responses")
    bystander.advance(5)
    so_far = responses()
    eventually(lambda: responses() > so_far, "the responses to go on")

    peer.qp.destroy()
    assert responses() < requests * packets // 2
