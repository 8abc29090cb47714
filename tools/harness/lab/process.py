# SPDX-License-Identifier: GPL-2.0
"""A program running in this guest."""

import abc
import os
import select
import shlex
import signal
import subprocess
import weakref
from collections.abc import Sequence
from typing import Self

from harness.lab.waiting import SLOWNESS


class ProgramError(Exception):
    """A program failed or did not end."""


class Process(abc.ABC):
    """A started program. As a context manager, it is killed on leaving the block."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.command = shlex.join(argv)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abc.abstractmethod
    def status(self, timeout: float = 0) -> int | None:
        """The exit status, negative for a signal, or None if it still runs after `timeout`."""

    @abc.abstractmethod
    def output(self) -> str:
        """Standard output and standard error."""

    @abc.abstractmethod
    def send_signal(self, number: signal.Signals) -> None:
        """Signals the program, if it still runs."""

    def stop(self, number: signal.Signals = signal.SIGKILL) -> None:
        """Signals the program and waits for its end."""
        self.send_signal(number)
        if self.status(30 * SLOWNESS) is None:
            raise ProgramError(f"{self.command} outlived {number.name}")

    def wait(self, timeout: float = 60) -> str:
        """Waits for a successful end, and returns the output."""
        status = self.status(timeout * SLOWNESS)
        if status is None:
            self.stop()
            raise ProgramError(f"{self.command} did not end in {timeout} s:\n{self.output()}")
        if status:
            raise ProgramError(f"{self.command} ended with status {status}:\n{self.output()}")
        return self.output()


class LocalProcess(Process):
    """A child of this process, whose output can be read while it runs."""

    def __init__(self, argv: Sequence[str]) -> None:
        super().__init__(argv)
        self._output = os.memfd_create("output")
        self._child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )
        weakref.finalize(self, os.close, self._output)

    def status(self, timeout: float = 0) -> int | None:
        if self._child.returncode is None:
            # Sleep on the process rather than poll: the instruction clock counts our work too.
            descriptor = os.pidfd_open(self._child.pid)
            try:
                select.select([descriptor], [], [], timeout)
            finally:
                os.close(descriptor)
        return self._child.poll()

    def output(self) -> str:
        return os.pread(self._output, os.fstat(self._output).st_size, 0).decode(errors="replace")

    def send_signal(self, number: signal.Signals) -> None:
        if self._child.poll() is None:
            os.killpg(self._child.pid, number)
