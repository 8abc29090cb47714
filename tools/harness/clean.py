# SPDX-License-Identifier: GPL-2.0
"""The stages behind the clean guest, in `stages/clean`.

That guest is a Debian 13 system as a user has it: on a disk of its own, with systemd, udev and
the signed kernels, and with nothing of this checkout.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host, paths, progress, sandbox, setup
from harness.sandbox import Site
from harness.setup import Stage

IMAGES = paths.CACHE / "clean/images"
SITE = Site(paths.CACHE / "clean/root", {"/images": IMAGES})

_SYSTEM = Stage(
    "clean/system",
    "Installing the clean guest's kernels and compilers",
    builds_on=(setup.own_root("clean", "the clean guest", SITE),),
    inputs=(paths.CHECKOUT / "debian/control",),
    network=True,
    privileged=True,
    site=SITE,
    environment={"SERIES": " ".join(paths.SERIES)},
)
_CRATES = Stage(
    "clean/crates",
    "Preparing the kernel's Rust crates for a clone",
    builds_on=(_SYSTEM,),
    inputs=(paths.CHECKOUT / "tools/prepare-crates.sh", paths.CHECKOUT / "librxedv/Cargo.lock"),
    network=True,
    privileged=True,
    site=SITE,
)
DISK = Stage(
    "clean/disk",
    "Packing the clean guest's disk",
    builds_on=(_CRATES,),
    inputs=(paths.HARNESS / "boot/clean.sh",),
    privileged=True,
    site=SITE,
)


@contextmanager
def copy(folder: Path) -> Iterator[Site]:
    """A copy of the clean root in `folder`, for `pack` to make a disk of there."""
    _SYSTEM.ensure()
    site = Site(folder / "root", {"/images": folder / "images"})
    try:
        copying = host.as_root(["cp", "--archive", str(SITE.root), str(site.root)])
        progress.run("Copying the clean root", copying, folder / "copy.log")
        yield site
    finally:
        subprocess.run(host.as_root(["rm", "-rf", "--one-file-system", str(site.root)]), check=True)


def pack(site: Site) -> Path:
    """Makes a disk of a copy, and returns the folder that takes the place of `IMAGES`."""
    script = ["bash", "tools/harness/stages/clean/disk.sh"]
    command = sandbox.command(script, site=site, privileged=True)
    progress.run(DISK.title, command, site.root.with_name("disk.log"))
    return site.folders["/images"]
