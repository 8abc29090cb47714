# SPDX-License-Identifier: GPL-2.0
"""Memory of this process, and pieces of it that have keys."""

import ctypes
import mmap
import os
import random
import struct
from ctypes import c_int, c_long, c_size_t, c_void_p
from typing import NamedTuple

from verbs.support.libibverbs import check

READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
MAP_FIXED = 0x10

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = c_long
libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
libc.munmap.argtypes = c_void_p, c_size_t
libc.madvise.argtypes = libc.mprotect.argtypes = c_void_p, c_size_t, c_int
libc.mincore.argtypes = c_void_p, c_size_t, c_void_p

# A prime period, so that data which is off by whole packets or pages does not match.
_NOISE = random.Random(0).randbytes(65521)
_noise_starts = random.Random(1)


def noise(size):
    """Arbitrary bytes, other ones each time, and cheaper than random ones."""
    start = _noise_starts.randrange(len(_NOISE))
    return (_NOISE * ((start + size) // len(_NOISE) + 1))[start : start + size]


def map_memory(size, fd=None, *, offset=0, at=None, flags=0):
    """Maps a file or else private zeroes, in place of what is `at` an address or else anywhere."""
    flags |= mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS if fd is None else mmap.MAP_SHARED
    flags |= MAP_FIXED if at else 0
    address = libc.mmap(at, size, READ_WRITE, flags, -1 if fd is None else fd, offset)
    check(-1 if address == -1 else 0)
    return Span(address, size)


def memory_file(size, flags=0):
    """An anonymous file, as a context manager."""
    file = os.fdopen(os.memfd_create("memory", flags), "r+b", buffering=0)
    file.truncate(size)
    return file


class Span(NamedTuple):
    """A range of memory, with the keys that requests quote for it."""

    address: int
    size: int
    lkey: int = 0
    rkey: int = 0
    #: What requests add to `address`.
    shift: int = 0
    #: The registration that the keys came from.
    mr: object = None

    @property
    def iova(self):
        return self.address + self.shift

    def part(self, offset, size=None):
        """A part of this span, by default the rest. Nothing stops it from sticking out."""
        size = self.size - offset if size is None else size
        return Span(self.address + offset, size, self.lkey, self.rkey, self.shift, self.mr)

    def split(self, size):
        """Consecutive parts of one size."""
        return [self.part(offset, size) for offset in range(0, self.size, size)]

    def but(self, **changes):
        return self._replace(**changes)

    def load(self):
        return ctypes.string_at(self.address, self.size)

    def store(self, data):
        """Overwrites the start of the span."""
        assert len(data) <= self.size
        ctypes.memmove(self.address, data, len(data))
        return self

    def scramble(self):
        return self.store(noise(self.size))

    def clear(self):
        ctypes.memset(self.address, 0, self.size)
        return self

    def is_zero(self):
        return self.load() == bytes(self.size)

    def holds(self, data):
        """Whether the contents equal these bytes or that span's, without pytest's slow diff."""
        return self.load() == (data.load() if isinstance(data, Span) else data)

    def word(self):
        """The first eight bytes, as a number."""
        return ctypes.c_uint64.from_address(self.address).value

    def store_word(self, value):
        return self.store(struct.pack("Q", value))

    def unmap(self):
        check(libc.munmap(self.address, self.size))

    def __repr__(self):
        return f"Span({self.address:#x}, {self.size})"
