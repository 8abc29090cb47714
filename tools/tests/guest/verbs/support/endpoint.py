# SPDX-License-Identifier: GPL-2.0
"""One open context of a device, which owns what a test makes on it."""

import os
from contextlib import ExitStack
from ctypes import byref, sizeof
from functools import cached_property

from verbs.support import libibverbs as c
from verbs.support.constants import RC, Access, Event
from verbs.support.cq import Cq
from verbs.support.device import gid
from verbs.support.libibverbs import check, lib, made
from verbs.support.memory import map_memory
from verbs.support.objects import Ah, Mr, Pd, Window
from verbs.support.qp import Qp, Srq
from verbs.support.waiting import eventually

_OF_THE_DEVICE = Event.DEVICE_FATAL, Event.PORT_ACTIVE, Event.PORT_ERR


class Endpoint:
    """A context with a default PD. As a context manager, it destroys all its objects."""

    def __init__(self, device):
        self.device, self.node = device, device.node
        self.pointer = made(lib.ibv_open_device(device.pointer))
        self.context = c.Context.from_address(self.pointer)
        self.extension = c.ContextExtension.from_address(self.pointer - sizeof(c.ContextExtension))
        os.set_blocking(self.context.async_fd, False)
        self.objects = []
        self._mappings = []
        self._events = []
        self._device_events = []
        self._abandoned = []
        with ExitStack() as stack:
            stack.push(self)
            self.pd = Pd(self)
            stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # A stack, so that one refusal leaves nothing else behind.
        with ExitStack() as stack:
            for mapping in self._mappings:
                stack.callback(mapping.unmap)
            stack.callback(lib.ibv_close_device, self.pointer)
            for item in sorted(self.objects, key=lambda item: -item.rank):
                if item not in self._abandoned:
                    stack.callback(item.destroy)

    def abandon(self, item):
        """Leaves an object that unknown ones depend on to the closing of the context."""
        self._abandoned.append(item)

    @cached_property
    def limits(self):
        found = c.DeviceAttr()
        check(self.extension.query_device_ex(self.pointer, None, byref(found), sizeof(found)))
        return found

    def port(self, number=1):
        found = c.PortAttr()
        check(lib.ibv_query_port(self.pointer, number, byref(found)))
        return found

    def memory(self, size, fd=None, **options):
        """A new mapping, not registered."""
        self._mappings.append(map_memory(size, fd, **options))
        return self._mappings[-1]

    def register(self, span, access=Access.FULL, pd=None):
        """`span` with the keys of a new MR."""
        return Mr(pd or self.pd, span, access).span

    def zeroes(self, size, access=Access.FULL, pd=None):
        """New registered memory."""
        return self.register(self.memory(size), access, pd)

    def noise(self, size, access=Access.FULL, pd=None):
        """New registered memory, with contents of its own."""
        return self.zeroes(size, access, pd).scramble()

    def cq(self, *arguments, **options):
        return Cq(self, *arguments, **options)

    def qp(self, transport=RC, pd=None, **options):
        return Qp(pd or self.pd, transport, **options)

    def srq(self, *arguments, **options):
        return Srq(self.pd, *arguments, **options)

    def window(self, kind, pd=None):
        return Window(pd or self.pd, kind)

    def route(self, address, **attributes):
        """The address vector from here to an IP address."""
        source = self.device.gid_index[6 if ":" in address else 4]
        defaults = {"sgid_index": source, "hop_limit": 64, "is_global": 1, "port_num": 1}
        return c.AhAttr(c.Gid(*gid(address)), **defaults | attributes)

    def ah(self, address, pd=None, **attributes):
        route = self.route(address, **attributes)
        return Ah(self, lib.ibv_create_ah((pd or self.pd).pointer, byref(route)))

    def find(self, pointer):
        return next((item for item in self.objects if item.pointer == pointer), None)

    def events(self):
        """Every asynchronous event so far that names an object, as (event, object)."""
        event = c.AsyncEvent()
        while lib.ibv_get_async_event(self.pointer, byref(event)) == 0:
            if subject := self.find(event.element):
                self._events.append((Event(event.event_type), subject))
            elif event.event_type in _OF_THE_DEVICE:
                self._device_events.append(Event(event.event_type))
            lib.ibv_ack_async_event(byref(event))
        return self._events

    def device_events(self):
        """Every event so far about the state of the port or of the device."""
        self.events()
        return self._device_events

    def reports(self, event, subject):
        """Waits for an asynchronous event."""
        return eventually(lambda: (event, subject) in self.events(), f"the event {event.name}", 5)
