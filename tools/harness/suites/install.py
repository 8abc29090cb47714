# SPDX-License-Identifier: GPL-2.0
"""`make test-install`: what a user does with the packages, and with a fresh clone.

A clone has what is committed, and nothing else of the checkout.
"""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from harness import clean, deb, guest, paths
from harness.driver import Driver
from harness.errors import HarnessError
from harness.qemu import Machine
from harness.suites.capture import capture
from harness.suites.result import Result
from harness.suites.steps import run_steps

#: These guests compile the kernel's crates and the module, most likely under emulation.
_SECONDS = 3 * 3600
_MACHINE = Machine(Driver.C, cpus=min(len(os.sched_getaffinity(0)), 4), memory=4096, clean=True)


def run(text: str) -> Iterator[Result]:
    """Runs those of `packages`, `clone` and `demo` whose names contain `text`."""
    for name, test in {"packages": _packages, "clone": _clone, "demo": _demo}.items():
        if text in name:
            with guest.job_folder() as files:
                yield from test(files)


def _packages(files: Path) -> Iterator[Result]:
    (files / "build/deb").mkdir(parents=True)
    for package in deb.build():
        shutil.copy(package, files / "build/deb")
    clean.DISK.ensure()
    return run_steps("packages", _MACHINE, files, _SECONDS)


def _clone(files: Path) -> Iterator[Result]:
    _git_clone(files / "rdma-rxe.git", "--bare")
    clean.DISK.ensure()
    return run_steps("clone", _MACHINE, files, _SECONDS)


def _demo(files: Path) -> Iterator[Result]:
    start = time.monotonic()
    _git_clone(files / "rdma-rxe")
    make = ["env", "--unset=MAKEFLAGS", "--unset=RXE_KO", "make", "-C", str(files / "rdma-rxe")]
    passed, output = capture([*make, "demo"])
    capture([*make, "clean"])
    failure = None if passed and "found every byte unchanged" in output else output[-4000:]
    yield Result("demo", failure, time.monotonic() - start)


def _git_clone(target: Path, *options: str) -> None:
    if not shutil.which("git"):
        raise HarnessError("This test needs git")
    cloned, output = capture(["git", "clone", *options, paths.CHECKOUT.as_uri(), str(target)])
    if not cloned:
        raise HarnessError(output)
