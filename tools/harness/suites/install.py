# SPDX-License-Identifier: GPL-2.0
"""`make test-install`: what a user does with the packages, and with a fresh clone.

A clone has what is committed, and nothing else of the checkout.
"""

import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness import clean, deb, guest, paths, progress, sandbox
from harness.driver import Driver
from harness.errors import HarnessError
from harness.qemu import Machine
from harness.suites.capture import capture
from harness.suites.result import Result
from harness.suites.steps import results, run_steps

#: The clone's guest compiles the module, most likely under emulation.
_SECONDS = 4 * 3600
#: The commit of the last release.
_RELEASED = "94833f990c3e66123296056e6c125d74a45f6a47"
_MACHINE = Machine(Driver.C, cpus=min(len(os.sched_getaffinity(0)), 4), memory=4096, clean=True)


def run(text: str) -> Iterator[Result]:
    """Runs those of `packages`, `upgrade`, `clone` and `demo` whose names contain `text`."""
    tests = {"packages": _packages, "upgrade": _upgrade, "clone": _clone, "demo": _demo}
    for name, test in tests.items():
        if text in name:
            with guest.job_folder() as files:
                yield from test(files)


def _packages(files: Path) -> Iterator[Result]:
    (files / "build/deb").mkdir(parents=True)
    for package in deb.build():
        shutil.copy(package, files / "build/deb")
    clean.DISK.ensure()
    script = ["tools/tests/install/packages-root.sh"]
    command = sandbox.command(script, site=clean.SITE, mounts={"/run/job": files})
    progress.run("Compiling the source package", command, files / "packages.log")
    # The results include that script's.
    return run_steps("packages", _MACHINE, files, _SECONDS)


def _upgrade(files: Path) -> Iterator[Result]:
    _git_clone(files / "checkout")
    for command in (
        ["git", "-C", str(files / "checkout"), "checkout", "--quiet", _RELEASED],
        deb.command(files / "checkout"),
    ):
        progress.run("Building the released packages", command, files / "released.log")
    job = files / "job"
    shutil.copytree(files / "checkout/build/deb", job / "released")
    shutil.copytree(deb.build()[0].parent, job / "new")

    with clean.copy(files) as site:
        script = ["tools/tests/install/upgrade-root.sh"]
        command = sandbox.command(
            script, site=site, mounts={"/run/job": job}, network=True, privileged=True
        )
        progress.run("Installing and upgrading the packages", command, files / "upgrade.log")
        yield from results("upgrade", job)
        disk = clean.pack(site)

    # The first boot configures a link, which must be back at each later one.
    for series in ("newest", *(series for series in paths.SERIES if (disk / series).exists())):
        with guest.job_folder() as empty:
            machine = replace(_MACHINE, series=series, disk=disk)
            for result in run_steps("upgrade", machine, empty, _SECONDS):
                yield replace(result, name=f"{result.name}[{series}]")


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
