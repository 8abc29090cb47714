# SPDX-License-Identifier: GPL-2.0
"""Builds librxedv for the guests."""

import functools
import subprocess
from pathlib import Path

from harness import paths, sandbox, setup
from harness.errors import HarnessError
from harness.lock import locked

#: The files as they are installed, for a guest to copy to its root.
_STAGED = paths.OUTPUT / "librxedv/staged"


@functools.cache
def staged() -> Path:
    """A folder with what `make install` puts under /."""
    places = ("DESTDIR=/out/librxedv/staged", "PREFIX=/usr", "LIBDIR=/usr/lib/x86_64-linux-gnu")
    setup.PACKAGES.ensure()
    make = ["make", "-C", "librxedv", "O=/out/librxedv", "install", *places]
    command = sandbox.command(make, network=True)
    with locked(paths.OUTPUT / "librxedv.lock", "building librxedv"):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HarnessError(f"librxedv did not build:\n{done.stderr}")
    return _STAGED
