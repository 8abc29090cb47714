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
_SUPPORTED = " or ".join(paths.SERIES)


class _Obstacle(NamedTuple):
    """A change to one file of the stock kernel's build folder, and what `make` must say then."""

    file: str
    #: A regular expression.
    old: str
    new: str
    line: str


_OBSTACLES = {
    "no-rust": _Obstacle(_CONFIG, "CONFIG_RUST=y", "", "without Rust. Use .* CONFIG_RUST=y"),
    "wrong-rustc": _Obstacle(
        _CONFIG, "=rustc 1", "=rustc 2", "needs rustc 2.*, but 'rustc' is rustc 1.* set RUSTC"
    ),
    "old-kernel": _Obstacle(
        _RELEASE, '".*"', '"6.12.9"', f"Linux 6.12.9 is not supported. Boot a {_SUPPORTED} kernel"
    ),
    "ubuntu": _Obstacle(
        _CONFIG,
        "^",
        "CONFIG_VERSION_SIGNATURE=Ubuntu 7\n",
        r"metadata .* Install linux-lib-rust-\d",
    ),
    "fedora": _Obstacle(_RELEASE, r"\+.*", '-200.fc44.x86_64"', "Install kernel-devel-.*fc44"),
    "arch": _Obstacle(_RELEASE, r"\+.*", '-arch1-1"', "metadata .* Install linux-headers"),
    "own-kernel": _Obstacle(_RELEASE, r"\+.*", '-mine"', "metadata .* Set KSOURCE"),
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
    for name, check in {"new-kernel": _new_kernel, "metadata-beside": _metadata_beside}.items():
        if text in name:
            yield Result(name, check())
    if text in "loading":
        with guest.job_folder() as files:
            (files / "ours.ko").write_bytes(driver.module(Driver.RUST))
            yield from run_steps("loading", Machine(Driver.C), files, 300)


def _make(kernel: Path) -> tuple[bool, str]:
    """Runs `make` against the staged build folder `kernel`."""
    make = ["make", f"KDIR=/run/job/{kernel.name}", "RUSTC=rustc"]
    path = {"PATH": "/kernel/compiler:/usr/bin"}
    return capture(sandbox.command(make, mounts={"/run/job": kernel.parent}, environment=path))


def _new_kernel() -> str | None:
    """A newer series is tried. This one has no Makefile, so the build fails."""
    with guest.job_folder() as folder:
        _stage(_Obstacle(_RELEASE, '".*"', '"7.30.1"', ""), folder / "kernel")
        (folder / "kernel/rust").mkdir()
        (folder / "kernel/rust/libkernel.rmeta").touch()
        built, output = _make(folder / "kernel")
    lines = (
        "7.30.1 is newer than .* Trying anyway.\n.*No rule.*\n.* does not build for Linux 7.30.1"
    )
    return None if not built and re.search(lines, output) else f"Expected {lines!r}. Got:\n{output}"


def _metadata_beside() -> str | None:
    """Kbuild is told of the metadata where Ubuntu puts it. Here it only prints that."""
    with guest.job_folder() as folder:
        release = f"{paths.SERIES[-1]}.0-9-generic"
        _stage(_Obstacle(_RELEASE, '".*"', f'"{release}"', ""), folder / "headers")
        (folder / "headers/Makefile").write_text("modules:\n\t@echo $(RXE_METADATA)\n")
        (folder / "headers/rust").symlink_to("nowhere")
        metadata = f"linux-lib-rust-{release}/rust"
        (folder / metadata).mkdir(parents=True)
        (folder / metadata / "libkernel.rmeta").touch()
        _, output = _make(folder / "headers")
    return None if output == f"/run/job/{metadata}\n" else f"Expected {metadata}. Got:\n{output}"


def _check(obstacle: _Obstacle) -> str | None:
    with guest.job_folder() as folder:
        _stage(obstacle, folder / "the kernel")
        built, output = _make(folder / "the kernel")
    # The second line is make's own.
    if not built and re.fullmatch(rf"rdma_rxe: .*{obstacle.line}.*\nmake: \*\*\* .*\n", output):
        return None
    return f"Expected a failure, and one line with {obstacle.line!r}. Got:\n{output}"


def _stage(obstacle: _Obstacle, kernel: Path) -> None:
    setup.KERNEL_BUILD.ensure()
    for name in (_CONFIG, _RELEASE):
        (kernel / name).parent.mkdir(parents=True)
        shutil.copy(paths.KERNEL / "build" / name, kernel / name)
    file = kernel / obstacle.file
    file.write_text(re.sub(obstacle.old, obstacle.new, file.read_text()))
