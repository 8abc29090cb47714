# SPDX-License-Identifier: GPL-2.0
"""Builds our module for a guest's kernel, or supplies that kernel's C driver."""

import enum
import functools
import os
import subprocess
import sys
from pathlib import Path

from harness import in_tree, paths, sandbox
from harness.errors import HarnessError
from harness.kernels import IN_TREE, STOCK, Kernel
from harness.lock import locked


class Driver(enum.StrEnum):
    """The two implementations of rdma_rxe.ko."""

    RUST = "rust"
    C = "c"


def kbuild(
    folder: str,
    *variables: str,
    kernel: Kernel = STOCK,
    source: str = "/src",
    goal: str = "modules",
) -> list[str]:
    """The command that builds the module in `folder` of this checkout's output."""
    kernel.prepared.ensure()
    make = ["make", "--no-print-directory", f"-j{os.cpu_count()}", "-C", kernel.build_folder]
    places = [f"M={source}", f"MO=/out/{folder}"]
    line = [*make, *places, *kernel.variables, *variables, goal]
    return sandbox.command(line, site=kernel.site)


@functools.cache
def module(driver: Driver, kernel: Kernel = STOCK) -> bytes:
    """The contents of rdma_rxe.ko, which stay the same for all the guests of one run."""
    if driver is Driver.C:
        kernel.ensure_images()
        return (kernel.images / "rdma_rxe-c.ko").read_bytes()
    if built := os.environ.get("RXE_KO"):
        try:
            return Path(built).expanduser().read_bytes()
        except OSError as error:
            raise HarnessError(f"RXE_KO names no module: {error}") from None
    return build(kernel)


def output(kernel: Kernel = STOCK) -> Path:
    """Where `build` leaves the module."""
    return paths.OUTPUT / ("module" if kernel is STOCK else f"module-{kernel.name}") / "rdma_rxe.ko"


def build(kernel: Kernel = STOCK) -> bytes:
    """Builds our module from the checkout, and returns its contents."""
    folder = output(kernel).parent
    command = in_tree.command(folder) if kernel is IN_TREE else kbuild(folder.name, kernel=kernel)
    with locked(folder.with_suffix(".lock"), "building the module"):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
        if done.returncode:
            raise HarnessError("The module did not build")
        return output(kernel).read_bytes()


def consumer(kernel: Kernel) -> bytes:
    """Builds the kernel client of the guest tests, and returns its contents."""
    folder = paths.OUTPUT / f"consumer-{kernel.name}"
    command = kbuild(folder.name, "-s", kernel=kernel, source="/src/tools/tests/guest/consumer")
    with locked(folder.with_suffix(".lock"), "building the tests' kernel client"):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
        if done.returncode:
            raise HarnessError("The tests' kernel client did not build")
        return (folder / "rxe_consumer.ko").read_bytes()
