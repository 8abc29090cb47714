# SPDX-License-Identifier: GPL-2.0
"""The entry points of librxedv, and the ioctl methods below them."""

import ctypes
import errno
import struct
from ctypes import byref, c_size_t, c_uint32, c_void_p
from enum import IntEnum, IntFlag
from functools import cache
from typing import NamedTuple

from verbs.support.libibverbs import check

MASK_BYTES = 128
#: Where `pci_atomic_caps` is in `ibv_device_attr_ex`, and a size that is enough for that structure.
_PCI_ATOMICS, DEVICE_BYTES = 384, 400


class Place(IntFlag):
    NONE = 0
    ENABLE = 1
    EXPRESS = 2
    REQUIRE = 4


class Placement(NamedTuple):
    engine: int
    sq_flags: int
    sq_node: int
    rq_flags: int
    rq_node: int


class Target(IntEnum):
    DEVICE = 0
    PROCESS = 1
    QP = 2


class Rule(NamedTuple):
    id: int
    over: int
    kind: int
    number: int
    seed: int
    occasions: int
    hits: int


class Failure(NamedTuple):
    sequence: int
    time: int
    id: int
    status: int
    errno: int
    qpn: int
    pid: int
    process: str
    rule: str
    message: str


@cache
def _library():
    library = ctypes.CDLL("librxedv.so.1", use_errno=True)
    library.rxedv_inject_error.restype = ctypes.c_char_p
    return library


def call(name, pointer, *arguments):
    """Calls a function on a verbs object. A failure must also have set `errno`."""
    ctypes.set_errno(0)
    result = getattr(_library(), name)(c_void_p(pointer), *arguments)
    assert result in (0, ctypes.get_errno())
    check(result)


def mask(cpus):
    return sum(1 << cpu for cpu in cpus).to_bytes(MASK_BYTES, "little")


def _get_mask(name, item):
    found = ctypes.create_string_buffer(b"\xff" * MASK_BYTES, MASK_BYTES)
    call(name, item.pointer, found)
    bits = int.from_bytes(found.raw, "little")
    return {cpu for cpu in range(8 * MASK_BYTES) if bits >> cpu & 1}


def _get_number(name, item):
    found = c_uint32(0xDEAD)
    call(name, item.pointer, byref(found))
    return found.value


def query_device(endpoint):
    """The bytes of the attributes, and the three masks in them."""
    found = ctypes.create_string_buffer(DEVICE_BYTES)
    call("_rxedv_query_device_ex", endpoint.pointer, None, found, c_size_t(DEVICE_BYTES))
    return found.raw, struct.unpack_from("3H", found.raw, _PCI_ATOMICS)


def engine_count(endpoint):
    return _get_number("rxedv_ctx_get_engine_count", endpoint)


def engines(endpoint):
    return _get_mask("rxedv_ctx_get_engine_mask", endpoint)


def settings(pd):
    """Its engines, and its flags for send and for receive queues."""
    flags = (_get_number(f"rxedv_pd_get_{queue}_placement", pd) for queue in ("sq", "rq"))
    return _get_mask("rxedv_pd_get_engine_mask", pd), *flags


def configure(pd, *, engines=None, **queues):
    if engines is not None:
        call("rxedv_pd_set_engine_mask", pd.pointer, mask(engines))
    for queue, flags in queues.items():
        call(f"rxedv_pd_set_{queue}_placement", pd.pointer, c_uint32(flags))


def placement(qp):
    found = ctypes.create_string_buffer(20)
    call("_rxedv_query_qp", qp.pointer, found, c_size_t(20))
    return Placement(*struct.unpack("iIiIi", found.raw))


def inject(endpoint, faults, kind=Target.DEVICE, number=0):
    call("rxedv_inject", endpoint.pointer, kind, c_uint32(number), faults.encode())


def inject_qp(qp, faults):
    inject(qp.endpoint, faults, Target.QP, qp.number)


def clear(endpoint, kind=Target.DEVICE, number=0):
    call("rxedv_clear", endpoint.pointer, kind, c_uint32(number))


def inject_error():
    return _library().rxedv_inject_error().decode()


def _walk(layout, name, endpoint, *arguments, start=0):
    """Yields the members of each structure that a `next` function finds."""
    size = struct.calcsize(layout)
    found = ctypes.create_string_buffer(struct.pack(layout[0], start), size)
    while True:
        try:
            call(name, endpoint.pointer, *arguments, found, c_size_t(size))
        except OSError as error:
            if error.errno != errno.ENOENT:
                raise
            return
        yield struct.unpack(layout, found.raw)


def rules(endpoint):
    return [Rule(*members) for members in _walk("IIIIQQQ24x", "_rxedv_next_rule", endpoint)]


def failures(endpoint, *, after=0, own=False):
    found = _walk("QQQIIII16s32s416s", "_rxedv_next_failure", endpoint, own, start=after)
    return [
        Failure(*members[:-3], *(text.rstrip(b"\0").decode() for text in members[-3:]))
        for members in found
    ]
