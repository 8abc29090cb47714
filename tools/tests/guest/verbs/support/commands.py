# SPDX-License-Identifier: GPL-2.0
"""Commands for the uverbs device that the provider never issues, or not on their own."""

import ctypes
import fcntl
import os
import struct
from typing import NamedTuple

from verbs.support.requests import sge_list

_CREATE_CQ, _DESTROY_CQ, _POST_SEND = 18, 20, 28
_RDMA_VERBS_IOCTL = 0xC0181B01
_DRIVER_RXE = 14
_OBJECT_MR, _METHOD_ADVISE_MR = 7, 2
_MANDATORY = 1


class UnmappedCq(NamedTuple):
    handle: int
    entries: int
    offset: int
    size: int


def issue(endpoint, command, body, reply_size):
    """Writes a command whose `body` follows the address of its reply, and returns the reply."""
    reply = ctypes.create_string_buffer(reply_size)
    words = (16 + len(body)) // 4, reply_size // 4
    header = struct.pack("IHHQ", command, *words, ctypes.addressof(reply))
    os.write(endpoint.context.cmd_fd, header + body)
    return reply.raw


def create_cq(endpoint, entries):
    """A CQ whose ring is not mapped yet."""
    reply = issue(endpoint, _CREATE_CQ, struct.pack("QIIi4x", 0, entries, 0, -1), 24)
    return UnmappedCq(*struct.unpack("IIQI4x", reply))


def destroy_cq(endpoint, cq):
    issue(endpoint, _DESTROY_CQ, struct.pack("I4x", cq.handle), 8)


def ring_doorbell(qp):
    issue(qp.endpoint, _POST_SEND, struct.pack("IIII", qp.handle, 0, 0, 56), 4)


def post_through_kernel(qp, request):
    """Posts a send as the providers without a mapped queue do: in the command itself."""
    count = len(request.local)
    body = struct.pack("IIII", qp.handle, 1, count, 56)
    body += struct.pack("QIII36x", request.id, count, request.opcode, request.flags)
    issue(qp.endpoint, _POST_SEND, body + bytes(sge_list(request.local)), 4)


def advise(pd, advice, flags, *spans):
    """`ibv_advise_mr`, which the provider lacks before rdma-core 59."""
    sges = sge_list(spans)
    values = (0, pd.handle), (8, advice), (4, flags), (ctypes.sizeof(sges), ctypes.addressof(sges))
    invoke(pd.endpoint, _OBJECT_MR, _METHOD_ADVISE_MR, dict(enumerate(values)))


def invoke(endpoint, kind, method, attributes):
    """Calls an ioctl method. Each attribute is given by its ID, as a size and a value."""
    body = b"".join(
        struct.pack("HHH2xQ", id, size, _MANDATORY, value)
        for id, (size, value) in attributes.items()
    )
    header = struct.pack("HHHH8xI4x", 24 + len(body), kind, method, len(attributes), _DRIVER_RXE)
    fcntl.ioctl(endpoint.context.cmd_fd, _RDMA_VERBS_IOCTL, bytearray(header + body))
