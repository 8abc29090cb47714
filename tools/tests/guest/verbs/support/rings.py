# SPDX-License-Identifier: GPL-2.0
"""The rings that the provider shares with the driver, reached behind the provider's back."""

import ctypes
import struct
from pathlib import Path

from verbs.support.constants import RC, Flag
from verbs.support.memory import Span

HEADER = 384
_PRODUCER, _CONSUMER = 128, 256


class Ring:
    """A mapped ring, with the geometry that it had at first."""

    def __init__(self, span):
        self.span = span
        shift, self.mask = struct.unpack("II", span.part(0, 8).load())
        self.slot_size = 1 << shift
        self.producer = ctypes.c_uint32.from_address(span.address + _PRODUCER)
        self.consumer = ctypes.c_uint32.from_address(span.address + _CONSUMER)

    def slot(self, index):
        return self.span.part(HEADER + (index & self.mask) * self.slot_size, self.slot_size)

    def push(self, entry):
        self.slot(self.producer.value).store(entry)
        self.producer.value = (self.producer.value + 1) & self.mask

    def pending(self):
        return (self.producer.value - self.consumer.value) & self.mask


def _mapped_rings():
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    ranges = (line.split()[0].split(b"-") for line in lines if b"/uverbs" in line)
    return {Span(int(start, 16), int(end, 16) - int(start, 16)) for start, end in ranges}


def with_rings(create):
    """What `create` returns, then the rings that it maps. A QP's send queue comes last."""
    before = _mapped_rings()
    created = create()
    return created, *sorted(map(Ring, _mapped_rings() - before), key=lambda ring: ring.slot_size)


def exposed(endpoint, transport=RC, **options):
    """A QP, its receive ring and its send ring."""
    cqs = {"send_cq": endpoint.cq(), "receive_cq": endpoint.cq()} | options
    return with_rings(lambda: endpoint.qp(transport, **cqs))


def _buffers(spans, count, length):
    length = sum(span.size for span in spans) if length is None else length
    head = struct.pack("II4xI8x", length, length, len(spans) if count is None else count)
    return head + b"".join(struct.pack("QII", span.iova, span.size, span.lkey) for span in spans)


def send_entry(opcode, *spans, id=0, flags=Flag.SIGNALED, remote=None, count=None, length=None):
    """A `rxe_send_wqe`, whose SGE `count` and total `length` need not be true."""
    address, key = (remote.iova, remote.rkey) if remote else (0, 0)
    request = struct.pack("Q4xII4xQI", id, opcode, flags, address, key).ljust(152, b"\0")
    return request + struct.pack("Q24x", address) + _buffers(spans, count, length)


def receive_entry(*spans, id=0, count=None, length=None):
    """A `rxe_recv_wqe`, likewise."""
    return struct.pack("Q8x", id) + _buffers(spans, count, length)
