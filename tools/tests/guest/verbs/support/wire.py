# SPDX-License-Identifier: GPL-2.0
"""RoCE packets made and read by hand, on an endpoint's netdev."""

import ipaddress
import socket
import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

from verbs.support.connection import PATIENT
from verbs.support.constants import State

ROCE_PORT = 4791
_ETHERTYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_MIGRATED = 0x40


class Op(IntEnum):
    """BTH opcodes: of RC, unless named otherwise."""

    SEND_FIRST = 0x00
    SEND_MIDDLE = 0x01
    SEND_LAST = 0x02
    SEND_ONLY = 0x04
    SEND_ONLY_WITH_IMM = 0x05
    WRITE_FIRST = 0x06
    WRITE_LAST = 0x08
    WRITE_ONLY = 0x0A
    READ = 0x0C
    READ_RESPONSE_FIRST = 0x0D
    READ_RESPONSE_ONLY = 0x10
    ACK = 0x11
    ATOMIC_ACK = 0x12
    FETCH_ADD = 0x14
    UC_SEND_FIRST = 0x20
    UC_SEND_LAST = 0x22
    UC_SEND_ONLY = 0x24
    UD_SEND_ONLY = 0x64


class Nak(IntEnum):
    """AETH syndromes."""

    SEQUENCE = 0x60
    INVALID_REQUEST = 0x61
    ACCESS = 0x62
    OPERATION = 0x63


def transport_packet(
    opcode, qpn, psn, body=b"", *, pkey=0xFFFF, version=0, pad=None, ack_request=True
):
    """A BTH, then `body` and its padding."""
    padding = -len(body) % 4
    flags = _MIGRATED | (padding if pad is None else pad) << 4 | version
    return (
        struct.pack("!BBHII", opcode, flags, pkey, qpn, ack_request << 31 | psn)
        + body
        + bytes(padding)
    )


def reth(span):
    return struct.pack("!QII", span.iova, span.rkey, span.size)


def atomic_eth(word, addend):
    return struct.pack("!QIQQ", word.iova, word.rkey, addend, 0)


def aeth(syndrome, msn=0):
    return struct.pack("!I", syndrome << 24 | msn)


def ones_complement_sum(data):
    return (sum(struct.unpack(f"!{len(data) // 2}H", data)) - 1) % 0xFFFF + 1


def icrc(packet):
    """The ICRC of an IP packet that ends just before it."""
    masked = bytearray(packet)
    if packet[0] >> 4 == 4:
        udp, variant = 20, (1, 8, 10, 11)
    else:
        udp, variant = 40, (1, 2, 3, 7)
        masked[0] |= 0x0F
    for index in (*variant, udp + 6, udp + 7, udp + 12):
        if index < len(masked):
            masked[index] = 0xFF
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def ip_packet(source, destination, payload, *, seal=True, id=1):
    """`payload` in UDP without a checksum, and followed by its ICRC if `seal`."""
    addresses = b"".join(ipaddress.ip_address(text).packed for text in (source, destination))
    length = 8 + len(payload) + 4 * seal
    if len(addresses) == 8:
        start = struct.pack("!BBHHHBB", 0x45, 0, 20 + length, id, 0x4000, 64, socket.IPPROTO_UDP)
        start += struct.pack("!H", 0xFFFF - ones_complement_sum(start + addresses))
    else:
        start = struct.pack("!IHBB", 6 << 28, length, socket.IPPROTO_UDP, 64)
    packet = start + addresses + struct.pack("!HHHH", 0xC000, ROCE_PORT, length, 0) + payload
    return packet + icrc(packet) if seal else packet


def with_udp_checksum(packet):
    """An IPv4 packet from `ip_packet`, with the checksum that GRO requires."""
    pseudo_header = packet[12:20] + struct.pack("!HH", socket.IPPROTO_UDP, len(packet) - 20)
    checksum = 0xFFFF - ones_complement_sum(pseudo_header + packet[20:]) or 0xFFFF
    return packet[:26] + checksum.to_bytes(2) + packet[28:]


class Packet(NamedTuple):
    """A received IP packet."""

    raw: bytes
    traffic_class: int
    flow_label: int
    hop_limit: int
    protocol: int
    payload: bytes

    @staticmethod
    def parse(raw):
        if raw[0] >> 4 == 4:
            raw = raw[: int.from_bytes(raw[2:4])]
            return Packet(raw, raw[1], 0, raw[8], raw[9], raw[(raw[0] & 15) * 4 :])
        first = int.from_bytes(raw[:4])
        return Packet(raw, first >> 20 & 0xFF, first & 0xFFFFF, raw[7], raw[6], raw[40:])

    @property
    def is_roce(self):
        port = int.from_bytes(self.payload[2:4])
        return (self.protocol, port) == (socket.IPPROTO_UDP, ROCE_PORT)

    @property
    def source_port(self):
        return int.from_bytes(self.payload[:2])

    @property
    def opcode(self):
        return self.payload[8]

    @property
    def qpn(self):
        return int.from_bytes(self.payload[13:16])

    @property
    def psn(self):
        return int.from_bytes(self.payload[17:20])

    @property
    def body(self):
        """What lies between the BTH and the ICRC."""
        return self.payload[20:-4]

    @property
    def syndrome(self):
        return self.body[0]

    @property
    def is_ack(self):
        return self.opcode == Op.ACK and self.syndrome < 0x20


class Tap:
    """Sends frames from one endpoint's netdev to another's, and sees those that arrive."""

    def __init__(self, here, there):
        self._macs = bytes.fromhex((there.device.mac + here.device.mac).replace(":", ""))
        with here.node.entered():
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 22)
            self._socket.bind((here.node.netdev, _ETH_P_ALL))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def inject(self, packet):
        self._socket.send(self._macs + _ETHERTYPES[packet[0] >> 4] + packet)

    def next(self, wanted=lambda packet: packet.is_roce, timeout=10):
        """Waits for an IP packet to arrive."""
        self._socket.settimeout(timeout)
        while True:
            frame, (_, _, direction, *_) = self._socket.recvfrom(1 << 17)
            arrived = direction != socket.PACKET_OUTGOING and frame[12:14] in _ETHERTYPES.values()
            if arrived and wanted(packet := Packet.parse(frame[14:])):
                return packet


class ScriptedPeer:
    """Plays the other end of a real QP, packet by packet, from the address of `here`."""

    #: No real QP has this number, so the device at `here` ignores what is sent to it.
    QPN = 0xFEDCBA

    def __init__(self, tap, here, qp, path=PATIENT, until=State.RTS):
        self._tap, self.qp, self.psn = tap, qp, path.psn
        self._source = here.node.address(path.ip)
        self._destination = qp.endpoint.node.address(path.ip)
        for state, attributes in path.steps(qp, self._source, self.QPN).items():
            if state <= until:
                qp.modify(state, **attributes)

    def packet(self, opcode, body=b"", *, ahead=0, qpn=None, source=None, **header):
        """An IP packet for the QP, `ahead` of the connection's first PSN."""
        qpn = self.qp.number if qpn is None else qpn
        return self.wrap(transport_packet(opcode, qpn, self.psn + ahead, body, **header), source)

    def wrap(self, payload, source=None, *, seal=True):
        return ip_packet(source or self._source, self._destination, payload, seal=seal)

    def say(self, *arguments, **options):
        self._tap.inject(self.packet(*arguments, **options))

    def hear(self, timeout=10):
        return self._tap.next(lambda packet: packet.is_roce and packet.qpn == self.QPN, timeout)

    def ask(self, *arguments, **options):
        self.say(*arguments, **options)
        return self.hear()
