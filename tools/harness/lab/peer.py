# SPDX-License-Identifier: GPL-2.0
"""Programs in the second guest, started through its QEMU guest agent."""

import base64
import functools
import io
import json
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.lab.process import Process, ProgramError


class _Agent:
    """A client of the guest agent at the other end of this guest's serial port."""

    def __init__(self) -> None:
        port = next(Path("/dev").glob("vport*p1"), None)
        if port is None:
            raise ProgramError("There is no second guest: mark the test with guest(peer=...)")
        self._port = io.FileIO(port, "r+")
        self._replies = io.BufferedReader(self._port)
        self._serial = 0

    def call(self, command: str, **arguments: object) -> dict[str, Any]:
        self._serial += 1
        request = json.dumps({"execute": command, "arguments": arguments, "id": self._serial})
        unsent = request.encode() + b"\n"
        while unsent:
            unsent = unsent[self._port.write(unsent) :]
        # A test that timed out in a call has left its reply behind.
        while (reply := json.loads(self._replies.readline())).get("id") != self._serial:
            pass
        if "error" in reply:
            raise ProgramError(f"The peer refused {request}: {reply['error']}")
        return dict(reply["return"])


_agent = functools.cache(_Agent)


class PeerProcess(Process):
    """A program in the second guest. Its output is known only once it has ended."""

    def __init__(self, argv: Sequence[str]) -> None:
        super().__init__(argv)
        arguments = {"path": argv[0], "arg": argv[1:], "capture-output": "merged"}
        self._pid = _agent().call("guest-exec", **arguments)["pid"]
        self._status: int | None = None
        self._output = ""

    def status(self, timeout: float = 0) -> int | None:
        deadline = time.monotonic() + timeout
        while self._status is None:
            reply = _agent().call("guest-exec-status", pid=self._pid)
            if reply["exited"]:
                self._status = -reply["signal"] if "signal" in reply else reply["exitcode"]
                self._output = base64.b64decode(reply.get("out-data", "")).decode(errors="replace")
            elif time.monotonic() >= deadline:
                break
            else:
                time.sleep(0.05)
        return self._status

    def output(self) -> str:
        return self._output

    def send_signal(self, number: signal.Signals) -> None:
        if self.status() is None:
            PeerProcess(["kill", f"-{number.value}", str(self._pid)]).status(30)
