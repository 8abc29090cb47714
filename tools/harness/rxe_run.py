# SPDX-License-Identifier: GPL-2.0
"""`make rxe-run`: builds rxe-run, its kernel and the driver for it, and packs them."""

import functools
import subprocess
from pathlib import Path

from harness import driver, paths, progress, sandbox
from harness.errors import HarnessError
from harness.kernels import NATIVE
from harness.lock import locked

#: What the archive holds, as a sandbox sees it.
STAGED = "/out/rxe-run/staged"
ARCHIVE = Path("build/rxe-run.tar.xz")

_LOCK = paths.OUTPUT / "rxe-run.lock"


@functools.cache
def stage() -> None:
    """Fills `STAGED`."""
    driver.build(NATIVE)
    with locked(_LOCK, "building rxe-run"):
        command = sandbox.command(["rxe-run/stage.sh", STAGED], network=True)
        progress.run("Building rxe-run", command, _LOCK.with_suffix(".log"))


@functools.cache
def archive() -> Path:
    """Makes `ARCHIVE`, and returns its place on the host."""
    stage()
    (paths.CHECKOUT / ARCHIVE).parent.mkdir(exist_ok=True)
    tar = ["tar", "--create", "--xz", f"--file={ARCHIVE}", f"--directory={STAGED}"]
    tar += ["--owner=0", "--group=0", "--sort=name", "bin", "lib", "share"]
    with locked(_LOCK, "packing rxe-run"):
        if subprocess.run(sandbox.command(tar), check=False).returncode:
            raise HarnessError(f"Could not write {ARCHIVE}")
    return paths.CHECKOUT / ARCHIVE
