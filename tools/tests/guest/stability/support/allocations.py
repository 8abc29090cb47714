# SPDX-License-Identifier: GPL-2.0
"""The kernel's allocations for this thread, from its trace events."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from stability.support.gauges import BOOKKEEPING

_TRACING = Path("/sys/kernel/tracing/instances/allocations")
_EVENTS = "kmalloc", "kmem_cache_alloc", "kfree", "kmem_cache_free"
#: Functions that allocate with the flags of their caller.
_ALLOCATOR = re.compile(
    r"^_*(rust_helper_)?((do_)?trace_|kv?(m|re)alloc|kmem_cache_alloc|xas?_)|6kernel5alloc"
)


class Allocation(NamedTuple):
    size: int
    charged: bool
    #: Innermost first. A module's functions end with its name in brackets.
    stack: list[str]

    @property
    def caller(self):
        return next(frame for frame in self.stack if not _ALLOCATOR.search(frame))


def _parse(trace):
    live = {}
    # An interrupt can put its events between another and that one's stack.
    stack, awaited = [], []
    for line in trace.splitlines():
        if line.startswith(" => "):
            stack.append(line[4:])
        elif line.endswith("<stack trace>"):
            stack = awaited.pop() if awaited else []
        elif event := re.search(r": (\w+): call_site=.* ptr=(\w+)(.*)", line):
            name, address, rest = event.groups()
            awaited.append([])
            live.pop(address, None)
            if "free" not in name and f"name={BOOKKEEPING}" not in rest:
                size = int(re.search(r"bytes_alloc=(\d+)", rest)[1])
                live[address] = Allocation(size, "accounted=true" in rest, awaited[-1])
    return list(live.values())


@contextmanager
def kept_allocations():
    """Yields a list, which afterwards has the slab objects that the block made and did not free."""
    kept = []
    _TRACING.mkdir()
    try:
        settings = {
            "tracing_on": 0,
            "set_event_pid": os.getpid(),
            "options/stacktrace": 1,
            "options/sym-offset": 1,
            "options/hash-ptr": 0,
            "set_event": " ".join(f"kmem:{event}" for event in _EVENTS),
        }
        for name, value in settings.items():
            (_TRACING / name).write_text(f"{value}\n")
        with (_TRACING / "tracing_on").open("wb", buffering=0) as switch:
            switch.write(b"1")
            yield kept
            switch.write(b"0")
        kept += _parse((_TRACING / "trace").read_text())
    finally:
        _TRACING.rmdir()
