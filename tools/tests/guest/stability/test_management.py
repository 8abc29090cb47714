# SPDX-License-Identifier: GPL-2.0
"""Anyone can send to QP 1, where ib_core takes a datagram's size and version on trust."""

import contextlib
import struct
import time

import pytest
from flows import assert_cm_connects
from verbs.support.waiting import eventually
from verbs.support.wire import Op, ip_packet, transport_packet

GSI_QKEY = 0x80010000
PERFORMANCE, UNKNOWN_CLASS = 0x04, 0x09
GET, GET_RESPONSE = 0x01, 0x81
#: More than the receives that ib_core keeps posted.
MANY = 600


def mad(kind=UNKNOWN_CLASS, method=GET, *, version=1, agent=0, size=256):
    return struct.pack("!BBBB4xI4x8x", version, kind, 1, method, agent).ljust(size, b"\0")


def packet(a, b, datagram, source=None):
    body = struct.pack("!II", GSI_QKEY, 1) + datagram
    payload = transport_packet(Op.UD_SEND_ONLY, 1, 0, body, ack_request=False)
    return ip_packet(source or a.node.ipv4, b.node.ipv4, payload)


def ask(a, b, tap, datagram):
    """Repeats a request until it is answered, and returns the answer."""

    def answer():
        tap.inject(packet(a, b, datagram))
        deadline = time.monotonic() + 1
        with contextlib.suppress(TimeoutError):
            while time.monotonic() < deadline:
                if (reply := tap.next(timeout=1)).qpn == 1:
                    return reply.body[8:]
        return None

    return eventually(answer, "an answer from QP 1")


@pytest.mark.parametrize(
    "datagram", [mad(size=260), mad(size=24), mad(version=0)], ids=["long", "short", "version"]
)
def test_malformed_datagrams_are_dropped_quietly(a, b, tap, bystander, datagram):
    """A long one would cost ib_core a receive, and a short one be filled up with another."""
    before, bad = sum(b.device.drops().values()), packet(a, b, datagram)
    for _ in bystander.meanwhile(MANY):
        tap.inject(bad)

    assert ask(a, b, tap, mad())[3] == GET_RESPONSE
    assert sum(b.device.drops().values()) - before >= MANY


def test_a_flood_of_datagrams_that_ib_core_logs_is_rationed(a, b, tap, kernel_log):
    """It logs each request whose sender it cannot reach, and each response to its own agent."""
    packets = [packet(a, b, mad(), "198.51.100.1")]
    packets += [packet(a, b, mad(PERFORMANCE, GET_RESPONSE, agent=agent)) for agent in range(4)]
    start = time.monotonic()
    for each in packets * MANY:
        tap.inject(each)
    ask(a, b, tap, mad())

    assert 0 < len(kernel_log.read()) <= 32 + 4 * (time.monotonic() - start)
    assert_cm_connects(b.node, a.node)
