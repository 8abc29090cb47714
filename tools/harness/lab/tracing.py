# SPDX-License-Identifier: GPL-2.0
"""Records the kernel's trace events in this guest."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_INSTANCE = Path("/sys/kernel/tracing/instances/test")
_LINE = re.compile(r"\s*(.+)-\d+\s+\[(\d+)\].*?: (\w+): (.*)")


@dataclass(frozen=True)
class Event:
    """One line of a trace."""

    task: str
    cpu: int
    name: str
    fields: dict[str, str]

    def number(self, field: str) -> int:
        """A field that is one."""
        return int(self.fields[field], 0)


def _parse(trace: str) -> Iterator[Event]:
    for line in filter(None, map(_LINE.fullmatch, trace.splitlines())):
        yield Event(line[1], int(line[2]), line[3], dict(re.findall(r"(\w+)=(\S+)", line[4])))


@contextmanager
def traced(*names: str) -> Iterator[list[Event]]:
    """Yields a list, which has the events such as `net:net_dev_queue` once the block has ended."""
    events: list[Event] = []
    _INSTANCE.mkdir()
    try:
        (_INSTANCE / "set_event").write_text("\n".join(names))
        yield events
        (_INSTANCE / "tracing_on").write_text("0")
        events += _parse((_INSTANCE / "trace").read_text())
    finally:
        _INSTANCE.rmdir()
