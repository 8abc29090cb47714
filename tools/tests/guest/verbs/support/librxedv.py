# SPDX-License-Identifier: GPL-2.0
"""The entry points of librxedv, and the ioctl methods below them."""

import ctypes
import struct
from ctypes import byref, c_size_t, c_uint32, c_void_p
from enum import IntFlag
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


@cache
def _library():
    return ctypes.CDLL("librxedv.so.1", use_errno=True)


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
