# SPDX-License-Identifier: GPL-2.0
"""The stages behind the clean guest, in `stages/clean`.

That guest is a Debian 13 system as a user has it: on a disk of its own, with systemd, udev and
the signed kernel, and with nothing of this checkout.
"""

from harness import paths, setup
from harness.sandbox import Site
from harness.setup import Stage

IMAGES = paths.CACHE / "clean/images"
_SITE = Site(paths.CACHE / "clean/root", {"/images": IMAGES})

_SYSTEM = Stage(
    "clean/system",
    "Installing the clean guest's kernel and compilers",
    builds_on=(setup.own_root("clean", "the clean guest", _SITE),),
    inputs=(paths.CHECKOUT / "debian/control",),
    network=True,
    privileged=True,
    site=_SITE,
)
_CRATES = Stage(
    "clean/crates",
    "Preparing the kernel's Rust crates for a clone",
    builds_on=(_SYSTEM,),
    inputs=(paths.CHECKOUT / "tools/prepare-crates.sh", paths.CHECKOUT / "librxedv/Cargo.lock"),
    network=True,
    privileged=True,
    site=_SITE,
)
DISK = Stage(
    "clean/disk",
    "Packing the clean guest's disk",
    builds_on=(_CRATES,),
    inputs=(paths.HARNESS / "boot/job.sh",),
    privileged=True,
    site=_SITE,
)
