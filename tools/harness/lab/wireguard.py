# SPDX-License-Identifier: GPL-2.0
"""Sets up WireGuard interfaces through generic netlink, since the guests have no wg(8)."""

import os
import socket
import struct
from collections.abc import Mapping
from itertools import permutations

from harness.lab.node import Node

_PORT = 51820

# From linux/netlink.h and linux/genetlink.h
_NETLINK_GENERIC, _NLMSG_ERROR, _NLA_F_NESTED = 16, 2, 0x8000
_REQUEST, _ACK, _DUMP = 0x1, 0x4, 0x300
_CONTROLLER, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 16, 3, 1, 2

# From linux/wireguard.h
_GET_DEVICE, _SET_DEVICE = 0, 1
_DEVICE_NAME, _DEVICE_PRIVATE_KEY, _DEVICE_PUBLIC_KEY, _DEVICE_PORT, _DEVICE_PEERS = 2, 3, 4, 6, 8
_PEER_PUBLIC_KEY, _PEER_ENDPOINT, _PEER_ALLOWED = 1, 4, 9
_ALLOWED_FAMILY, _ALLOWED_ADDRESS, _ALLOWED_PREFIX = 1, 2, 3


def join(endpoints: Mapping[Node, str]) -> None:
    """Makes peers of the netdevs of two nodes, each of which is reached at its IPv4 endpoint."""
    keys = {}
    for node in endpoints:
        private_key = _attribute(_DEVICE_PRIVATE_KEY, os.urandom(32))
        port = _attribute(_DEVICE_PORT, struct.pack("H", _PORT))
        _command(node, _SET_DEVICE, _ACK, private_key + port)
        keys[node] = _command(node, _GET_DEVICE, _DUMP)[_DEVICE_PUBLIC_KEY]
    for node, other in permutations(endpoints):
        address = socket.inet_aton(endpoints[other])
        endpoint = struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", _PORT, address)
        peer = _nest(
            0,
            _attribute(_PEER_PUBLIC_KEY, keys[other]),
            _attribute(_PEER_ENDPOINT, endpoint),
            _nest(_PEER_ALLOWED, _everything(socket.AF_INET, 4), _everything(socket.AF_INET6, 16)),
        )
        _command(node, _SET_DEVICE, _ACK, _nest(_DEVICE_PEERS, peer))


def _everything(family: int, address_size: int) -> bytes:
    """An allowed range that holds all addresses of a family."""
    return _nest(
        0,
        _attribute(_ALLOWED_FAMILY, struct.pack("H", family)),
        _attribute(_ALLOWED_ADDRESS, bytes(address_size)),
        _attribute(_ALLOWED_PREFIX, bytes(1)),
    )


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _nest(kind: int, *attributes: bytes) -> bytes:
    return _attribute(kind | _NLA_F_NESTED, b"".join(attributes))


def _command(node: Node, command: int, flags: int, attributes: bytes = b"") -> dict[int, bytes]:
    """Sends a WireGuard command for the netdev of `node`."""
    family = _ask(node, _CONTROLLER, _GET_FAMILY, 0, _attribute(_FAMILY_NAME, b"wireguard\0"))
    [number] = struct.unpack("H", family[_FAMILY_ID])
    name = _attribute(_DEVICE_NAME, f"{node.netdev}\0".encode())
    return _ask(node, number, command, flags, name + attributes)


def _ask(node: Node, family: int, command: int, flags: int, attributes: bytes) -> dict[int, bytes]:
    """Returns the attributes of the first message of the answer."""
    size = 20 + len(attributes)
    header = struct.pack("IHHIIBBxx", size, family, _REQUEST | flags, 0, 0, command, 1)
    with node.entered(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_GENERIC) as nl:
        nl.send(header + attributes)
        answer = nl.recv(1 << 16)
    size, kind, status = struct.unpack_from("IH10xi", answer)
    if kind == _NLMSG_ERROR:
        if status:
            raise OSError(-status, os.strerror(-status))
        return {}
    found, rest = {}, answer[20:size]
    while rest:
        size, kind = struct.unpack_from("HH", rest)
        found[kind], rest = rest[4:size], rest[size + -size % 4 :]
    return found
