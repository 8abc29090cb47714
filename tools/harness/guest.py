# SPDX-License-Identifier: GPL-2.0
"""The life of a guest: boot, one job, and the end. `boot/job.sh` is the other side."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness import driver, faults, library, native, paths, progress, qemu
from harness.errors import HarnessError
from harness.follower import Follower
from harness.kernels import NATIVE
from harness.qemu import Cable, Machine

POLL_SECONDS = 0.05
#: A boot under emulation hangs now and then. The second try allows for a slow host.
_BOOT_SECONDS = (60, 240)
_LOAD_SECONDS = 120
#: A guest stops at once when its job has ended, unless a stuck mount keeps it from syncing.
_STOP_SECONDS = 10


def _contention() -> float:
    """How many times longer than on an idle host a guest needs for the same work."""
    return max(1, os.getloadavg()[0] / len(os.sched_getaffinity(0)))


@contextmanager
def job_folder() -> Iterator[Path]:
    """A new folder to share with a guest, which has it as /run/job."""
    jobs = paths.OUTPUT / "jobs"
    jobs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jobs, ignore_cleanup_errors=True) as name:
        yield Path(name)


class Guest:
    """A virtual machine that runs one shell command."""

    def __init__(self, machine: Machine, job: Path, cable: Cable | None) -> None:
        self.job = job
        self.output = Follower(job / "output")
        self.machine = machine
        self._cable = cable
        self._console = Follower(job / "console")
        self._emulator: subprocess.Popen[bytes] | None = None

    def start(self, command: str) -> None:
        """Boots, and returns once the driver is loaded and `command` is about to run."""
        self.machine.kernel.ensure_images()
        self._write_job(command)
        for seconds in _BOOT_SECONDS:
            self._launch()
            if self._reaches("booted", seconds * _contention()):
                break
            self.close()
            if seconds != _BOOT_SECONDS[-1]:
                print("The guest did not boot. Trying once more ...", file=sys.stderr)
        else:
            raise HarnessError(self.post_mortem("No guest booted in two tries"))
        if not self._reaches("ready", _LOAD_SECONDS * _contention()) or self.fault():
            raise HarnessError(self.post_mortem("The driver did not load cleanly"))

    def close(self) -> None:
        """Pulls the plug."""
        if self._emulator:
            self._emulator.kill()
            self._emulator.wait()

    def running(self) -> bool:
        """Whether the machine is still on."""
        return self._emulator is not None and self._emulator.poll() is None

    def fault(self) -> str | None:
        """A fault that the kernel has reported since the last call."""
        return faults.find("\n".join(self._console.lines()))

    def grant_stall(self) -> None:
        """Stops the machine for as long as its job has asked, if it has. Its clock runs on."""
        request = self.job / "stall"
        if self._emulator is None or not self.running() or not request.exists():
            return
        seconds, emulator = float(request.read_text()), _innermost(self._emulator.pid)
        os.kill(emulator, signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            os.kill(emulator, signal.SIGCONT)
        request.unlink()

    def post_mortem(self, what: str) -> str:
        """`what`, followed by the last words of the kernel and of its emulator."""
        console = self.job / "console"
        text = console.read_text(errors="replace") if console.exists() else ""
        parts = [f"{what}. The console ends:", progress.tail(console, 50) or "(empty)"]
        if (fault := faults.find(text)) and fault.splitlines()[0] not in parts[1]:
            parts += ["Its first fault:", fault]
        if complaints := progress.tail(self.job / "emulator", 5):
            parts.append(complaints)
        return "\n".join(parts)

    def finish(self, seconds: float | None = None) -> int:
        """Relays the job's output until it ends, and returns its exit status."""
        start = working = time.monotonic()
        status = self.job / "status"
        running = True
        while running:
            time.sleep(POLL_SECONDS)
            if not status.exists() or self.machine.clean:
                working = time.monotonic()
            running = self.running() and time.monotonic() - working < _STOP_SECONDS
            sys.stdout.buffer.write(self.output.read())
            sys.stdout.buffer.flush()
            if seconds and time.monotonic() - start > seconds:
                raise HarnessError(self.post_mortem(f"The guest did not finish in {seconds} s"))
        if not status.exists():
            raise HarnessError(self.post_mortem("The guest died"))
        if fault := self.fault():
            raise HarnessError(f"The guest's kernel reported a fault:\n{fault}")
        return int(status.read_text())

    def _write_job(self, command: str) -> None:
        machine = self.machine
        flags = {"shared": machine.share, "load": machine.load, "interactive": machine.interactive}
        settings = [f"driver={machine.driver}", *(f"{name}=1" for name in flags if flags[name])]
        settings.append(f"slowness={machine.kernel.slowness}")
        (self.job / "settings").write_text("\n".join(settings))
        (self.job / "command").write_text(command)
        if machine.clean:
            return
        (self.job / "rdma_rxe.ko").write_bytes(driver.module(machine.driver, machine.kernel))
        if machine.kernel.site.root == paths.ROOT:
            shutil.copytree(library.staged(), self.job / "root", symlinks=True)

    def _launch(self) -> None:
        terminal = None if self.machine.interactive else subprocess.DEVNULL
        if self.machine.kernel is NATIVE:
            command = native.command(self.machine, self.job)
        else:
            command = qemu.command(self.machine, self.job, self._cable)
        with (self.job / "emulator").open("wb") as log:
            self._emulator = subprocess.Popen(
                command,
                stdin=terminal,
                stdout=terminal,
                stderr=log,
                pass_fds=self._cable.descriptors() if self._cable else (),
            )

    def _reaches(self, marker: str, seconds: float) -> bool:
        # The clean guest starts a whole system.
        slowness = self.machine.kernel.slowness * (4 if self.machine.clean else 1)
        deadline = time.monotonic() + seconds * slowness
        while self.running() and time.monotonic() < deadline and not (self.job / marker).exists():
            time.sleep(POLL_SECONDS)
        return (self.job / marker).exists()


def _innermost(pid: int) -> int:
    """The QEMU or the User-Mode Linux that the sandbox `pid` runs."""
    if Path(f"/proc/{pid}/comm").read_text().startswith(("qemu", "linux")):
        return pid
    return _innermost(int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]))


@contextmanager
def boot(
    machine: Machine, command: str, *, cable: Cable | None = None, files: Path | None = None
) -> Iterator[Guest]:
    """A guest that runs `command`, with a copy of the folder `files` in its job folder."""
    with job_folder() as job, closing(Guest(machine, job, cable)) as guest:
        if files:
            shutil.copytree(files, job, dirs_exist_ok=True)
        guest.start(command)
        yield guest


@contextmanager
def boot_peer(machine: Machine, command: str) -> Iterator[tuple[Guest, Cable]]:
    """A guest that runs `command`, and the free end of a cable to its eth0."""
    with ExitStack() as stack:
        near, far = (stack.enter_context(closing(end)) for end in Cable.ends())
        yield stack.enter_context(boot(machine, command, cable=far)), near
