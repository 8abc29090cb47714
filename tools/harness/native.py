# SPDX-License-Identifier: GPL-2.0
"""Guests under rxe-run in place of QEMU. `boot/native.sh` is the other side."""

import functools
from pathlib import Path

from harness import paths, rxe_run, sandbox
from harness.errors import HarnessError
from harness.qemu import Machine

#: Text from the names of the guest tests that User-Mode Linux rules out, each with the reason.
_RULED_OUT = paths.CHECKOUT / "tools/tests/guest/not_native.txt"


def can_be(machine: Machine) -> bool:
    """Whether rxe-run can provide `machine`."""
    return not (machine.icount or machine.nodes or machine.pmem or machine.threadirqs)


@functools.cache
def _ruled_out() -> list[str]:
    lines = (line.partition("#")[0].strip() for line in _RULED_OUT.read_text().splitlines())
    return [line for line in lines if line]


def rules_out(test: str) -> bool:
    """Whether the guest test of this name needs more than User-Mode Linux has."""
    return any(line in test for line in _ruled_out())


def command(machine: Machine, job: Path) -> list[str]:
    """The host command that runs `machine` on the job folder `job`."""
    if not can_be(machine):
        raise HarnessError("The native kernel has no instruction clock")
    rxe_run.stage()
    line = [f"{rxe_run.STAGED}/bin/rxe-run", "--root", "--kernel-log=/run/job/console"]
    line += [f"--cpus={machine.cpus}", f"--memory={machine.memory}M"]
    mounts = {"/run/job": job} | ({"/run/share": machine.share} if machine.share else {})
    return sandbox.command([*line, "bash", "tools/harness/boot/native.sh"], mounts=mounts)
