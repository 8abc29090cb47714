# SPDX-License-Identifier: GPL-2.0
"""Memory whose page faults last until a test supplies it."""

import ctypes
import errno
import fcntl
import os
import platform
import signal
import struct
import tempfile
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from verbs.support.libibverbs import check
from verbs.support.memory import Span, libc, map_memory

_GETATTR, _OPEN, _READ, _INIT = 3, 14, 15, 26
_UNANSWERED = _FORGET, _INTERRUPT = 2, 36
_ASYNC_READ = 1
_MNT_DETACH = 2
_USERFAULTFD = {"x86_64": 323, "aarch64": 282}
_UFFDIO_API, _UFFDIO_REGISTER, _UFFDIO_COPY = 0xC018AA3F, 0xC020AA00, 0xC028AA03


class Absent(NamedTuple):
    span: Span
    #: Ends the faults, with the data that the memory was made with.
    supply: Callable[[], object]


def faulting_workers():
    """The workqueue of each kernel worker that sleeps in a process's page fault."""
    found = []
    for task in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            name = (task / "comm").read_text().strip()
            busy = name.startswith("kworker") and "+" in name
            if busy and "get_user_pages" in (task / "stack").read_text():
                found.append(name.partition("+")[2])
    return found


def _serve(device, data):
    """A FUSE daemon whose root is a file that holds `data`."""
    while True:
        request = os.read(device, 1 << 17)
        _, opcode, unique = struct.unpack_from("IIQ", request)
        error, reply = 0, b""
        if opcode == _INIT:
            reply = struct.pack("IIII", 7, 31, 1 << 17, _ASYNC_READ).ljust(64, b"\0")
        elif opcode == _GETATTR:
            reply = struct.pack("Q8xQQ44xII20x", 3600, 1, len(data), 0o100600, 1)
        elif opcode == _OPEN:
            reply = bytes(16)
        elif opcode == _READ:
            offset, size = struct.unpack_from("QI", request, 48)
            reply = data[offset : offset + size]
        else:
            error = -errno.ENOSYS
        if opcode not in _UNANSWERED:
            os.write(device, struct.pack("IiQ", 16 + len(reply), error, unique) + reply)


@contextmanager
def on_fuse(data):
    """A file whose daemon is stopped. A forked process has the same mapping."""
    with tempfile.NamedTemporaryFile() as place:
        with Path("/dev/fuse").open("r+b", buffering=0) as device:
            options = f"fd={device.fileno()},rootmode=100000,user_id=0,group_id=0"
            check(libc.mount(b"absent", place.name.encode(), b"fuse", 0, options.encode()))
            if (daemon := os.fork()) == 0:
                try:
                    _serve(device.fileno(), data)
                finally:
                    os._exit(1)
        span = None
        try:
            with Path(place.name).open("r+b") as file:
                Path(place.name).stat()
                span = map_memory(len(data), file.fileno())
            os.kill(daemon, signal.SIGSTOP)
            os.waitpid(daemon, os.WUNTRACED)
            yield Absent(span, lambda: os.kill(daemon, signal.SIGCONT))
        finally:
            os.kill(daemon, signal.SIGKILL)
            os.waitpid(daemon, 0)
            if span:
                span.unmap()
            check(libc.umount2(place.name.encode(), _MNT_DETACH))


@contextmanager
def on_userfaultfd(data):
    """Anonymous memory whose handler does nothing."""
    span, source = map_memory(len(data)), ctypes.create_string_buffer(data)
    handler = libc.syscall(_USERFAULTFD[platform.machine()], os.O_CLOEXEC)
    check(min(handler, 0))

    def call(command, *words):
        fcntl.ioctl(handler, command, struct.pack(f"{len(words)}Q", *words))

    try:
        call(_UFFDIO_API, 0xAA, 0, 0)
        call(_UFFDIO_REGISTER, span.address, span.size, 1, 0)
        copy = span.address, ctypes.addressof(source), span.size, 0, 0
        yield Absent(span, lambda: call(_UFFDIO_COPY, *copy))
    finally:
        os.close(handler)
        span.unmap()
