# SPDX-License-Identifier: GPL-2.0
"""Stages each obstacle to building or loading the module. It must be explained in one line."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import driver, guest, paths, sandbox, setup
from harness.driver import Driver
from harness.qemu import Machine
from harness.suites.capture import capture
from harness.suites.result import Result
from harness.suites.steps import run_steps

_CONFIG = "include/config/auto.conf"
_RELEASE = "include/generated/utsrelease.h"


class _Obstacle(NamedTuple):
    """A change to one file of the stock kernel's build folder, and what `make` must say then."""

    file: str
    old: str
    new: str
    line: str


_OBSTACLES = {
    "no-rust": _Obstacle(_CONFIG, "CONFIG_RUST=y", "", "without Rust. Use .* CONFIG_RUST=y"),
    "wrong-rustc": _Obstacle(
        _CONFIG, "=rustc 1", "=rustc 2", "needs rustc 2.*, but 'rustc' is rustc 1.* set RUSTC"
    ),
    "old-kernel": _Obstacle(_RELEASE, '"7.3', '"6.12', "Linux 6.12.* not supported. Boot a 7.3"),
    "new-kernel": _Obstacle(_RELEASE, '"7.3', '"7.30', "Linux 7.30.* not supported. Boot a 7.3"),
    "no-rdma": _Obstacle(
        _CONFIG,
        "CONFIG_INFINIBAND_USER_",
        "# ",
        "lacks CONFIG_INFINIBAND_USER_ACCESS CONFIG_INFINIBAND_USER_MEM. Use a kernel",
    ),
    "c-built-in": _Obstacle(_CONFIG, "RDMA_RXE=m", "RDMA_RXE=y", "C driver built in. Use a kernel"),
}


def run(text: str) -> Iterator[Result]:
    """Runs the tests whose names contain `text`."""
    for name, obstacle in _OBSTACLES.items():
        if text in name:
            yield Result(name, _check(obstacle))
    if text in "loading":
        with guest.job_folder() as files:
            (files / "ours.ko").write_bytes(driver.module(Driver.RUST))
            yield from run_steps("loading", Machine(Driver.C), files, 300)


def _check(obstacle: _Obstacle) -> str | None:
    setup.KERNEL_BUILD.ensure()
    with guest.job_folder() as folder:
        _stage(obstacle, folder / "the kernel")
        make = ["make", "KDIR=/run/job/the kernel"]
        built, output = capture(sandbox.command(make, mounts={"/run/job": folder}))
    # The second line is make's own.
    if not built and re.fullmatch(rf"rdma_rxe: .*{obstacle.line}.*\nmake: \*\*\* .*\n", output):
        return None
    return f"Expected a failure, and one line with {obstacle.line!r}. Got:\n{output}"


def _stage(obstacle: _Obstacle, kernel: Path) -> None:
    for name in (_CONFIG, _RELEASE):
        (kernel / name).parent.mkdir(parents=True)
        shutil.copy(paths.KERNEL / "build" / name, kernel / name)
    file = kernel / obstacle.file
    file.write_text(file.read_text().replace(obstacle.old, obstacle.new))
