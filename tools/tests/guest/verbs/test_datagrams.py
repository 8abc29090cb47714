# SPDX-License-Identifier: GPL-2.0
"""What is special to UD: the header in the receive buffer, Q_Keys, and silent loss."""

import ipaddress

import pytest

from verbs.support import libibverbs as c
from verbs.support.connection import QKEY, Path, aim, carries_data, connect
from verbs.support.constants import GRH, UD, Done, State, Status, With
from verbs.support.objects import Ah
from verbs.support.requests import Destination, send
from verbs.support.wire import Packet, ones_complement_sum

UDP = 17
#: UDP header, BTH, DETH and ICRC.
OVERHEAD = 8 + 12 + 8 + 4


def addresses(*texts):
    return b"".join(ipaddress.ip_address(text).packed for text in texts)


def headers_of_a_burst(a, b, ip):
    """The headers of four equal datagrams, which may travel as one batch."""
    near, far = connect(a, b, UD, Path(ip=ip))
    targets = b.noise(4 * 140).split(140)
    for target in targets:
        far.receive(target)
    near.run(*[send(a.noise(100))] * 4)
    for got in far.receive_cq.successes(4):
        assert (got.flags, got.source_qpn) == (With.GRH, near.number)
    return [target.part(0, GRH).load() for target in targets]


def test_the_ipv4_header_follows_20_zeroes(a, b):
    for grh in headers_of_a_burst(a, b, 4):
        header = grh[20:]
        assert grh[:20] == bytes(20)
        assert (header[0], header[9]) == (0x45, UDP)
        assert int.from_bytes(header[2:4]) == 20 + OVERHEAD + 100
        assert header[12:] == addresses(a.node.ipv4, b.node.ipv4)
        assert ones_complement_sum(header) == 0xFFFF


def test_the_ipv6_header_fills_the_40_bytes(a, b):
    for header in headers_of_a_burst(a, b, 6):
        assert (header[0] >> 4, Packet.parse(header).protocol) == (6, UDP)
        assert int.from_bytes(header[4:6]) == OVERHEAD + 100
        assert header[8:] == addresses(a.node.ipv6, b.node.ipv6)


@pytest.mark.parametrize("ip", [4, 6])
def test_a_reply_finds_its_way_from_the_completion(a, b, ip):
    near, far = connect(a, b, UD, Path(ip=ip))
    header = b.zeroes(GRH)
    far.receive(header)
    near.run(send())
    got = far.received()

    wc = c.Wc(opcode=Done.RECV, wc_flags=got.flags, sl=got.sl)
    ah = Ah(b, c.lib.ibv_create_ah_from_wc(b.pd.pointer, bytes(wc), header.address, 1))
    far.partner = Destination(ah, got.source_qpn, QKEY)

    assert carries_data(far, near)


def test_one_post_reaches_several_destinations(a, b):
    near = a.qp(UD)
    places = [(b, 4), (b, 4), (a, 4), (b, 6)]
    fars = [endpoint.qp(UD) for endpoint, _ in places]
    aim(near, near)
    requests = []
    for far, (endpoint, ip) in zip(fars, places, strict=True):
        aim(far, near)
        far.receive(endpoint.zeroes(GRH))
        to = Destination(a.ah(endpoint.node.address(ip)), far.number, QKEY)
        requests.append(send(imm=len(requests), to=to))
    near.run(*requests)
    assert [far.received().value for far in fars] == [0, 1, 2, 3]


def test_a_wrong_qkey_is_dropped_and_counted(a, b):
    near, far = connect(a, b, UD)
    before = b.port().qkey_viol_cntr
    far.receive(b.zeroes(GRH))
    near.run(send(imm=1, to=near.partner._replace(qkey=QKEY + 1)), send(imm=2))
    assert far.received().value == 2
    assert b.port().qkey_viol_cntr == before + 1


def test_a_qkey_with_the_top_bit_stands_for_the_senders_own(a, b):
    near, far = connect(a, b, UD)
    near.partner = near.partner._replace(qkey=0x80000000)
    assert carries_data(near, far)


def test_the_qkey_can_change(a, b):
    near, far = connect(a, b, UD)
    far.modify(State.RTS, qkey=77)
    far.receive(b.zeroes(GRH))
    near.run(send(imm=1), send(imm=2, to=near.partner._replace(qkey=77)))
    assert far.received().value == 2


def test_a_datagram_that_finds_no_receive_is_lost(a, b):
    near, far = connect(a, b, UD)
    near.run(send(imm=1))
    assert far.receive_cq.stays_empty()
    assert carries_data(near, far)


def test_a_datagram_longer_than_the_mtu_is_not_sent(a, b):
    near, far = connect(a, b, UD)
    far.receive(b.zeroes(8192))
    # C10-93.1.1 forbids an error here, but NICs report one, and so the manual promises it.
    assert near.attempt(send(a.noise(4097))) == Status.LOC_LEN_ERR
    assert far.receive_cq.stays_empty()


def test_a_datagram_that_is_too_long_is_dropped_and_the_receive_stays(a, b):
    near, far = connect(a, b, UD)
    memory, before = b.zeroes(256), b.device.counter("drop_unreliable")
    far.receive(memory.part(0, GRH + 99), id=1)
    near.run(send(a.noise(100)), send(a.noise(99)))
    got = far.received()
    assert (got.id, got.size) == (1, GRH + 99)
    assert b.device.counter("drop_unreliable") == before + 1
    assert memory.part(GRH + 99).is_zero()
