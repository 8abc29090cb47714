# SPDX-License-Identifier: GPL-2.0
"""Completion queues and their channels."""

import errno
import select
from ctypes import byref, c_void_p
from typing import NamedTuple

from verbs.support import libibverbs as c
from verbs.support.constants import Status
from verbs.support.libibverbs import check, lib
from verbs.support.objects import Object
from verbs.support.waiting import QUIET, eventually, never

# Length, immediate data, QP, source QP, LID and SL.
_EXTENDED_FIELDS = 0x3F
_HAS_FLAGS = 1
_IGNORE_OVERRUN = 2
_STATUSES = {status.value: status for status in Status}


class Completion(NamedTuple):
    id: int
    status: Status
    opcode: int
    size: int
    #: Immediate data, or the invalidated key.
    value: int
    qpn: int
    source_qpn: int
    flags: int
    sl: int


class Channel(Object):
    rank = 4

    def __init__(self, endpoint):
        pointer = lib.ibv_create_comp_channel(endpoint.pointer)
        super().__init__(endpoint, pointer, lib.ibv_destroy_comp_channel)
        self._fd = c.Channel.from_address(self.pointer).fd

    def take(self, timeout=15):
        """The CQ of the next event, or None."""
        if not select.select([self._fd], [], [], timeout)[0]:
            return None
        cq = c_void_p()
        check(lib.ibv_get_cq_event(self.pointer, byref(cq), byref(c_void_p())))
        lib.ibv_ack_cq_events(cq, 1)
        return self.endpoint.find(cq.value)

    def stays_quiet(self):
        return self.take(QUIET) is None


class Cq(Object):
    rank = 3

    def __init__(self, endpoint, size=255, *, channel=None, vector=0):
        pointer = self._create(endpoint, size, channel and channel.pointer, vector)
        super().__init__(endpoint, pointer, lib.ibv_destroy_cq)
        self._c = c.Cq.from_address(self.pointer)

    def _create(self, endpoint, size, channel, vector):
        return lib.ibv_create_cq(endpoint.pointer, size, None, channel, vector)

    @property
    def size(self):
        return self._c.cqe

    def resize(self, size):
        check(lib.ibv_resize_cq(self.pointer, size))

    def arm(self, *, solicited_only=False):
        check(self.endpoint.context.req_notify_cq(self.pointer, solicited_only))

    def poll_into(self, entries):
        """Fills the start of an array of `ibv_wc`, and says how far."""
        return self.endpoint.context.poll_cq(self.pointer, len(entries), entries)

    def poll(self, limit=1):
        """The completions that are there now."""
        entries = (c.Wc * limit)()
        return [
            Completion(
                *(wc.wr_id, _STATUSES.get(wc.status, wc.status), wc.opcode, wc.byte_len),
                *(wc.imm_data, wc.qp_num, wc.src_qp, wc.wc_flags, wc.sl),
            )
            for wc in entries[: self.poll_into(entries)]
        ]

    def take(self, count, timeout=15):
        """Waits for the next `count` completions; `timeout` bounds each pause between them."""
        taken = []
        while missing := count - len(taken):
            what = f"completion {len(taken) + 1} of {count}"
            taken += eventually(lambda missing=missing: self.poll(missing), what, timeout)
        return taken

    def next(self, timeout=15):
        return self.take(1, timeout)[0]

    def outcomes(self, count, timeout=15):
        """The ID and the status of the next completions."""
        return [(done.id, done.status) for done in self.take(count, timeout)]

    def successes(self, count, timeout=15):
        """The next completions, all of which must be good."""
        taken = self.take(count, timeout)
        failures = [done for done in taken if done.status]
        assert not failures, failures[0]
        return taken

    def stays_empty(self):
        return never(self.poll)


class ExtendedCq(Cq):
    """A CQ that is read with `ibv_start_poll`."""

    def __init__(self, endpoint, size=255, *, ignore_overrun=False, **options):
        self._flags = _IGNORE_OVERRUN if ignore_overrun else 0
        super().__init__(endpoint, size, **options)

    def _create(self, endpoint, size, channel, vector):
        attributes = c.CqInitAttr(cqe=size, channel=channel, comp_vector=vector)
        attributes.wc_flags = _EXTENDED_FIELDS
        attributes.comp_mask, attributes.flags = _HAS_FLAGS, self._flags
        return endpoint.extension.create_cq_ex(endpoint.pointer, byref(attributes))

    def poll(self, limit=1):
        cq, this = self._c, self.pointer
        if cq.start_poll(this, bytes(4)) == errno.ENOENT:
            return []
        readers = cq.opcode, cq.byte_len, cq.imm_data, cq.qp_num, cq.src_qp, cq.wc_flags, cq.sl
        taken = []
        while True:
            taken.append(Completion(cq.wr_id, Status(cq.status), *(get(this) for get in readers)))
            if len(taken) == limit or cq.next_poll(this):
                break
        cq.end_poll(this)
        return taken
