# SPDX-License-Identifier: GPL-2.0
"""Reads the kernel log."""

import os
from typing import Self

#: The kernel's remarks on being emulated by a busy host.
_NOISE = ("hrtimer: interrupt took", "sched: ", "clocksource: ")


class KernelLog:
    """The messages that the kernel prints from now on."""

    def __init__(self) -> None:
        self._descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._descriptor, 0, os.SEEK_END)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def read(self) -> list[str]:
        """The messages since the last call."""
        messages: list[str] = []
        while True:
            try:
                record = os.read(self._descriptor, 8192).decode(errors="replace")
            except BlockingIOError:
                return messages
            except BrokenPipeError:
                messages.append("WARNING: the kernel log overflowed, and may have hidden a fault")
            else:
                message = record.partition(";")[2].partition("\n")[0]
                if not message.startswith(_NOISE):
                    messages.append(message)
