# SPDX-License-Identifier: GPL-2.0
"""The stages behind Debian's arm64 kernel with 16 KiB pages, in `stages/arm64`."""

from harness import paths, setup
from harness.sandbox import Site
from harness.setup import Stage

_CACHE = paths.CACHE / "arm64"
_SCRIPTS = paths.HARNESS / "stages/arm64"

IMAGES = _CACHE / "images"
SITE = Site(
    _CACHE / "root",
    {
        "/kernel": _CACHE / "kernel",
        "/kernel/source": paths.KERNEL / "source",
        "/kernel/compiler": paths.KERNEL / "compiler",
        "/run/stock": paths.KERNEL,
        "/images": IMAGES,
    },
)

_TOOLS = setup.own_root("arm64", "arm64", SITE)
_KERNEL = Stage(
    "arm64/kernel",
    "Fetching Debian's arm64 kernel",
    builds_on=(setup.KERNEL, _TOOLS),
    after=(setup.STOCK.compiler,),
    network=True,
    privileged=True,
    site=SITE,
)
KERNEL_BUILD = Stage(
    "arm64/kernel-build",
    "Preparing the arm64 kernel's Rust crates",
    builds_on=(_KERNEL, setup.STOCK.compiler),
    inputs=(paths.CHECKOUT / "tools/prepare-crates.sh",),
    site=SITE,
)
ROOT_IMAGE = Stage(
    "arm64/root-image",
    "Packing the arm64 guests' root",
    after=(setup.STOCK.compiler, _TOOLS),
    inputs=(_SCRIPTS / "guest.txt",),
    network=True,
    privileged=True,
    site=SITE,
)
_MODULES_IMAGE = Stage(
    "arm64/modules-image",
    "Packing the arm64 kernel's modules",
    builds_on=(_KERNEL,),
    site=SITE,
    like="modules-image",
)
BOOT_IMAGES = Stage(
    "arm64/boot-images",
    "Packing the arm64 guests' initramfs",
    builds_on=(_MODULES_IMAGE, ROOT_IMAGE),
    inputs=setup.BOOT_IMAGES.inputs,
    site=Site(SITE.root, {**SITE.folders, "/usr/bin/busybox": IMAGES / "busybox"}),
    like="boot-images",
)
