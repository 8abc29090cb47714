# SPDX-License-Identifier: GPL-2.0
"""Work requests, and the two ways of handing them to a QP."""

import ctypes
from ctypes import addressof, byref
from typing import NamedTuple

from verbs.support import libibverbs as c
from verbs.support.constants import Access, Flag, Opcode
from verbs.support.memory import Span

NOWHERE = Span(0, 0)
_ATOMICS = (Opcode.COMPARE_SWAP, Opcode.FETCH_ADD)


class Destination(NamedTuple):
    """Where a datagram goes."""

    ah: object
    qpn: int
    qkey: int


class Request(NamedTuple):
    """An entry for a send queue. The functions below take its last three members as options."""

    opcode: Opcode
    local: tuple[Span, ...] = ()
    remote: Span = NOWHERE
    #: Immediate data, or the key to invalidate or to bind.
    value: int = 0
    operands: tuple = ()
    id: int = 0
    flags: Flag = Flag.SIGNALED
    #: By default, the QP's partner.
    to: Destination | None = None


def send(*source, imm=None, invalidate=None, **options):
    if invalidate is not None:
        return Request(Opcode.SEND_WITH_INV, source, value=invalidate, **options)
    opcode = Opcode.SEND if imm is None else Opcode.SEND_WITH_IMM
    return Request(opcode, source, value=imm or 0, **options)


def write(target, *source, imm=None, **options):
    opcode = Opcode.WRITE if imm is None else Opcode.WRITE_WITH_IMM
    return Request(opcode, source, target, imm or 0, **options)


def read(source, *target, **options):
    return Request(Opcode.READ, target, source, **options)


def fetch_add(word, result, addend, **options):
    return Request(Opcode.FETCH_ADD, (result,), word, operands=(addend,), **options)


def compare_swap(word, result, expected, new, **options):
    return Request(Opcode.COMPARE_SWAP, (result,), word, operands=(expected, new), **options)


def bind(window, key, span, access=Access.REMOTE, **options):
    return Request(Opcode.BIND_MW, (), span, key, (window, access), **options)


def invalidate(key, **options):
    return Request(Opcode.LOCAL_INV, value=key, **options)


def flush(target, placement, level, **options):
    """For extended QPs only."""
    return Request(Opcode.FLUSH, (), target, operands=(placement, level), **options)


def atomic_write(word, value, **options):
    """For extended QPs only."""
    return Request(Opcode.ATOMIC_WRITE, (), word, operands=(value,), **options)


def sge_list(spans):
    return (c.Sge * len(spans))(*[(span.iova, span.size, span.lkey) for span in spans])


def bind_info(span, access):
    return c.BindInfo(span.mr.pointer, span.iova, span.size, access)


class Chain:
    """Requests linked for one `ibv_post_send`. It can be posted many times."""

    def __init__(self, requests, partner=None):
        self.head = (c.SendWr * len(requests))()
        self._sges = [sge_list(request.local) for request in requests]
        previous = None
        for wr, request, sges in zip(self.head, requests, self._sges, strict=True):
            opcode, _, remote, value, operands, wr.wr_id, wr.flags, to = request
            wr.opcode, wr.sg_list, wr.num_sge = opcode, addressof(sges), len(sges)
            if opcode is Opcode.BIND_MW:
                window, access = operands
                wr.mw, wr.mw_rkey, wr.bind_info = window.pointer, value, bind_info(remote, access)
            else:
                wr.imm_data = value
            if to := to or partner:
                wr.target.ud = to.ah.pointer, to.qpn, to.qkey
            elif opcode in _ATOMICS:
                wr.target.atomic = remote.iova, operands[0], operands[-1], remote.rkey
            else:
                wr.target.rdma = remote.iova, remote.rkey
            if previous:
                previous.next = addressof(wr)
            previous = wr


def build(qp, request, partner=None):
    """Makes the `ibv_wr_*` calls for `request`, on the C structure of an extended QP."""
    opcode, local, remote, value, operands, qp.wr_id, flags, to = request
    # These calls take inline data without the flag, and the provider does not add it.
    qp.wr_flags = flags & ~Flag.INLINE
    this, target = addressof(qp), (remote.rkey, remote.iova)
    match opcode:
        case Opcode.SEND:
            arguments = ()
        case Opcode.SEND_WITH_IMM | Opcode.SEND_WITH_INV | Opcode.LOCAL_INV:
            arguments = (value,)
        case Opcode.WRITE_WITH_IMM:
            arguments = *target, value
        case Opcode.BIND_MW:
            arguments = operands[0].pointer, value, byref(bind_info(remote, operands[1]))
        case Opcode.FLUSH:
            arguments = *target, remote.size, *operands
        case Opcode.ATOMIC_WRITE:
            arguments = *target, byref(ctypes.c_uint64(*operands))
        case _:
            arguments = *target, *operands
    getattr(qp, opcode.name.lower())(this, *arguments)

    if to := to or partner:
        qp.set_ud_addr(this, to.ah.pointer, to.qpn, to.qkey)
    if flags & Flag.INLINE:
        data = b"".join(span.load() for span in local)
        qp.set_inline_data(this, data, len(data))
    elif len(local) == 1:
        qp.set_sge(this, local[0].lkey, local[0].iova, local[0].size)
    elif local:
        qp.set_sge_list(this, len(local), sge_list(local))
