# SPDX-License-Identifier: GPL-2.0
"""Builds our module for the guests' kernel, or supplies that kernel's C driver."""

import enum
import functools
import os
import subprocess
import sys
from pathlib import Path

from harness import paths, sandbox, setup
from harness.errors import HarnessError
from harness.lock import locked


class Driver(enum.StrEnum):
    """The two implementations of rdma_rxe.ko."""

    RUST = "rust"
    C = "c"


def kbuild(folder: str, *variables: str) -> list[str]:
    """The command that builds the module in `folder` of this checkout's output."""
    setup.KERNEL_BUILD.ensure()
    release = (paths.KERNEL / "release").read_text().strip()
    make = ["make", "--no-print-directory", f"-j{os.cpu_count()}", "-C", "/kernel/build"]
    places = ["M=/src", f"MO=/out/{folder}", f"KERNELRELEASE={release}"]
    return sandbox.command([*make, *places, *variables, "modules"])


@functools.cache
def module(driver: Driver) -> bytes:
    """The contents of rdma_rxe.ko, which stay the same for all the guests of one run."""
    if driver is Driver.C:
        setup.BOOT_IMAGES.ensure()
        return (paths.IMAGES / "rdma_rxe-c.ko").read_bytes()
    if built := os.environ.get("RXE_KO"):
        try:
            return Path(built).expanduser().read_bytes()
        except OSError as error:
            raise HarnessError(f"RXE_KO names no module: {error}") from None
    return build()


def build() -> bytes:
    """Builds our module from the checkout, and returns its contents."""
    command = kbuild("module")
    with locked(paths.OUTPUT / "module.lock", "building the module"):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
        if done.returncode:
            raise HarnessError("The module did not build")
        return (paths.OUTPUT / "module/rdma_rxe.ko").read_bytes()
