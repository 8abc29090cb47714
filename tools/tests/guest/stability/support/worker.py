# SPDX-License-Identifier: GPL-2.0
"""Work in a second process. It is forked, since starting Python takes seconds under emulation."""

import ctypes
import mmap
import os
import signal
import time
import traceback
from itertools import count

from verbs.support.waiting import eventually

from harness.lab.waiting import SLOWNESS

#: How long a worker may take for one step, or to end.
PATIENCE = 60
_FAILED, _WRONG_DATA = 1, 2


class WrongDataError(AssertionError):
    """Unlike a broken connection, nothing excuses this."""


class _Shared(ctypes.Structure):
    _fields_ = (
        ("steps", ctypes.c_uint64),
        ("stop", ctypes.c_bool),
        ("error", ctypes.c_char * 4000),
    )


class Worker:
    """A process that runs a generator, with a `pause` after each step. Leaving the block kills it.

    It ends without unwinding the generator, so that the kernel has to clean up.
    """

    def __init__(self, steps, pause=0):
        self._shared = _Shared.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Shared)))
        self._status = None
        self._pid = os.fork()
        if self._pid == 0:
            self._work(steps, pause)

    def _work(self, steps, pause):
        status = _FAILED
        try:
            for _ in steps:
                self._shared.steps += 1
                if self._shared.stop:
                    break
                if pause:
                    time.sleep(pause)
            status = 0
        except Exception as error:
            status = _WRONG_DATA if isinstance(error, WrongDataError) else _FAILED
            self._shared.error = traceback.format_exc().encode()[-_Shared.error.size :]
        finally:
            os._exit(status)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def steps(self):
        return self._shared.steps

    def ended(self):
        if self._status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status is not None

    def _reached(self, goal):
        ended = self.ended()
        assert self.steps >= goal or not ended, self._epitaph()
        return self.steps >= goal

    def _epitaph(self):
        return f"A worker ended with {self._status}:\n{self._shared.error.decode(errors='replace')}"

    def advance(self, steps=2):
        """Waits for more steps. Of two, at least one has begun after this call."""
        goal = self.steps + steps
        eventually(lambda: self._reached(goal), "a worker to get on", PATIENCE)

    def meanwhile(self, times=1):
        """Counts to `times`, and on until the worker has taken whole steps during the loop."""
        goal, deadline = self.steps + 3, time.monotonic() + PATIENCE * SLOWNESS
        for number in count():
            if self._reached(goal):
                if number >= times:
                    return
            else:
                assert time.monotonic() < deadline, "A worker was starved"
            yield number

    def join(self):
        """Waits for the generator to end without an error."""
        eventually(self.ended, "a worker to end", PATIENCE)
        assert self._status == 0, self._epitaph()

    def finish(self):
        """Lets it end after its present step, without an error."""
        self._shared.stop = True
        self.join()

    def kill(self):
        """Ends it at once. It may have lost its connection, but must not have seen wrong data."""
        if not self.ended():
            os.kill(self._pid, signal.SIGKILL)
            eventually(self.ended, "a killed worker to end", PATIENCE)
        assert self._status != _WRONG_DATA, self._epitaph()
