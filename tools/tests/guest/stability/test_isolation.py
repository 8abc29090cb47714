# SPDX-License-Identifier: GPL-2.0
"""Keys, connections and the kernel's memory are closed to those who have no right to them.

`verbs/test_bad_peer.py`, `test_bad_requests.py`, `test_windows.py` and `test_revocation.py` try a
key outside its PD, range, rights and lifetime within one context.
"""

import json
import socket
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from verbs.support.connection import PATIENT, carries_data, connect
from verbs.support.constants import PAGE, RC, UC, Status
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.memory import Span
from verbs.support.requests import bind, fetch_add, invalidate, read, send, write
from verbs.support.waiting import eventually
from verbs.support.wire import Nak, Op, ScriptedPeer, aeth, ip_packet, reth, transport_packet

from harness.lab import nvme
from harness.lab.networks import GUEST
from stability.support.traffic import storage

STRANGER = "192.0.2.99"


def assert_closed(a, b, foreign):
    """No QP of `b` can use the keys of `foreign`, for itself or for its peer."""
    mine, theirs = b.zeroes(8), a.zeroes(8)
    for request in write(foreign, theirs), read(foreign, theirs), fetch_add(foreign, theirs, 1):
        assert connect(a, b)[0].attempt(request) == Status.REM_ACCESS_ERR, request.opcode
    for request in write(theirs, foreign), read(theirs, foreign):
        assert connect(b, a)[0].attempt(request) == Status.LOC_PROT_ERR, request.opcode
    assert connect(b, a)[0].attempt(invalidate(foreign.rkey)) != Status.SUCCESS

    near, far = connect(a, b)
    far.receive(foreign)
    near.post(send(theirs))
    assert far.receive_cq.next().status == Status.LOC_PROT_ERR

    near, far = connect(a, b)
    far.receive(mine)
    near.post(send(theirs, invalidate=foreign.rkey))
    assert near.send_cq.next().status != Status.SUCCESS
    assert theirs.is_zero()


@pytest.mark.usefixtures("quiet_kernel")
@pytest.mark.parametrize("owner", ["context", "device"])
def test_a_key_of_another(a, b, owner):
    with Endpoint(b.device if owner == "context" else a.device) as other:
        secret = other.noise(8)
        contents = secret.load()
        assert_closed(a, b, secret)
        window = b.window(2)
        assert connect(b, a)[0].attempt(bind(window, 1, secret)) == Status.MW_BIND_ERR
        assert secret.holds(contents)


@pytest.mark.usefixtures("quiet_kernel")
def test_a_window_of_another_context_is_neither_used_nor_ended(a, b):
    with Endpoint(b.device) as other:
        near, far = connect(a, other)
        view = other.window(2).bind(far, other.zeroes(8))
        assert_closed(a, b, view)
        source = a.noise(8)
        near.run(write(view, source))
        assert view.holds(source)


def test_a_key_that_ends_in_the_middle_of_a_message(a, b, tap):
    peer, target = ScriptedPeer(tap, a, b.qp()), b.zeroes(2048)
    assert peer.ask(Op.WRITE_FIRST, reth(target) + b"x" * 1024).is_ack
    target.mr.destroy()
    b.register(target)

    assert peer.ask(Op.WRITE_LAST, b"x" * 1024, ahead=1).syndrome == Nak.ACCESS
    assert target.part(1024).is_zero()


@pytest.mark.parametrize("kind", ["region", "window"])
def test_keys_follow_no_pattern(b, kind):
    """Chance alone fails this less than once in a million times."""
    page = b.memory(PAGE)

    def key():
        item = b.register(page).mr if kind == "region" else b.window(2)
        found = item.span.rkey if kind == "region" else item.next_key()
        item.destroy()
        return found

    # The low byte of a type 2 window's key is the program's choice.
    bits = 32 if kind == "region" else 24
    keys = [key() >> 32 - bits for _ in range(256)]
    steps = [(second - first) % 2**bits for first, second in pairwise(keys)]
    for numbers in keys, steps:
        assert len(set(numbers)) > 250
        for bit in range(bits):
            assert 76 < sum(number >> bit & 1 for number in numbers) < 180, bit


def test_a_bind_chooses_the_low_byte_of_the_key_and_no_more(a, b):
    near, far = connect(a, b)
    window, target, source = b.window(2), b.zeroes(8), a.noise(8)
    index = window.next_key() & ~0xFF
    for byte in (0x00, 0x5A, 0xFF):
        far.run(bind(window, index | byte, target.clear()))
        near.run(write(target.but(rkey=index | byte), source))
        assert target.holds(source)
        far.run(invalidate(index | byte))

    chosen = index ^ 0x100 | 0x77
    far.attempt(bind(window, chosen, target.clear()))
    assert near.attempt(write(target.but(rkey=chosen), source)) != Status.SUCCESS
    assert target.is_zero()


@pytest.mark.usefixtures("quiet_kernel")
def test_a_stranger_can_neither_ask_nor_answer(a, b, tap):
    peer, memory = ScriptedPeer(tap, a, b.qp()), b.zeroes(8)
    unreliable = ScriptedPeer(tap, a, b.qp(UC))
    unreliable.qp.receive(memory)
    peer.qp.post(read(memory, memory))
    assert peer.hear().opcode == Op.READ
    forgeries = (
        peer.packet(Op.WRITE_ONLY, reth(memory) + b"stranger", source=STRANGER),
        peer.packet(Op.READ, reth(memory), source=STRANGER),
        peer.packet(Op.READ_RESPONSE_ONLY, aeth(0) + b"stranger", source=STRANGER),
        peer.packet(Op.ACK, aeth(Nak.ACCESS), source=STRANGER),
        peer.packet(0x81, bytes(16), source=STRANGER),
        unreliable.packet(Op.UC_SEND_ONLY, b"stranger", source=STRANGER),
    )
    goal = b.device.counter("drop_address") + len(forgeries)

    for packet in forgeries:
        tap.inject(packet)

    eventually(lambda: b.device.counter("drop_address") == goal, "each to be dropped")
    assert memory.is_zero()
    peer.say(Op.READ_RESPONSE_ONLY, aeth(0) + b"the peer")
    peer.qp.send_cq.successes(1)
    assert memory.holds(b"the peer")


@pytest.mark.parametrize("way", ["other namespace", "other VRF", "other VLAN", "other address"])
def test_the_peers_address_is_not_enough(a, b, tap, way):
    """QP numbers are shared by all namespaces, and anyone can give one the same addresses."""
    qp, memory = b.qp(RC), b.zeroes(8)
    b.node.ip(f"neighbour replace {STRANGER} lladdr {a.device.mac} dev {b.node.netdev}")
    for state, attributes in PATIENT.steps(qp, STRANGER, ScriptedPeer.QPN).items():
        qp.modify(state, **attributes)
    request = transport_packet(Op.WRITE_ONLY, qp.number, PATIENT.psn, reth(memory) + b"12345678")
    destination = "192.0.2.77" if way == "other address" else b.node.ipv4
    host = a.node if way == "other namespace" else b.node
    before = b.device.counter("drop_address")

    host.ip(
        "link add near up type veth peer name far",
        "link set far up address 02:00:00:00:00:01",
        "link add near.7 link near up type vlan id 7",
        "link add far.7 link far up type vlan id 7",
        "link add blue up type vrf table 7",
        *(["link set far master blue"] if way == "other VRF" else []),
        f"address add {destination}/32 dev far",
    )
    try:
        packet = ip_packet(STRANGER, destination, request)
        if way == "other address":
            tap.inject(packet)
        else:
            with host.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sender:
                netdev = "near.7" if way == "other VLAN" else "near"
                sender.sendto(packet, (netdev, 0x0800, 0, 0, bytes.fromhex("020000000001")))
        eventually(lambda: b.device.counter("drop_address") > before, "the packet to be dropped")
    finally:
        host.ip("link delete near", "link delete blue")

    assert memory.is_zero()
    tap.inject(ip_packet(STRANGER, b.node.ipv4, request))
    eventually(lambda: memory.holds(b"12345678"), "the same request to work by the right way")


def kernel_objects(node, kind):
    shown = json.loads(GUEST.run("rdma", "-j", "resource", "show", kind, "dev", node.device))
    return [item for item in shown if "pid" not in item]


@pytest.fixture
def unsafe_nvme(single):
    """An NVMe host that has opened all of the kernel's memory to its target."""
    GUEST.shell("modprobe -r nvme-rdma", "modprobe nvme-rdma register_always=N")
    try:
        with nvme.target(single), nvme.connected(single, single.ipv4) as disk:
            yield disk
    finally:
        GUEST.run("rmmod", "nvme-rdma")


def test_no_key_of_the_kernel_works_for_a_process(single, unsafe_nvme):
    domains = kernel_objects(single, "pd")
    keys = {pd[name] for pd in domains for name in pd if name.endswith(("_lkey", "_rkey"))}
    assert len(keys) > 1, domains
    keys.add(kernel_objects(single, "mr")[0]["rkey"])
    with Path("/proc/kallsyms").open() as symbols:
        text = next(int(line.split()[0], 16) for line in symbols if line.endswith(" _stext\n"))
    disk = storage(unsafe_nvme)

    with closing(Device(single)) as device, Endpoint(device) as user:
        for key in keys:
            key = int(key, 16)
            assert_closed(user, user, Span(text, 8, key, key))
            next(disk)
        assert carries_data(*connect(user, user))
    disk.close()
