# SPDX-License-Identifier: GPL-2.0
"""The kernels that the module is built for and that guests boot. `KERNEL=` names one."""

import enum
from dataclasses import dataclass, replace
from pathlib import Path

from harness import arm64, paths, sandbox, setup
from harness.setup import Stage

#: Kbuild's variables for the compiler that `stages/compiler.sh` has found.
_COMPILER = ("RUSTC=/kernel/compiler/rustc", "CLIPPY_DRIVER=/kernel/compiler/clippy-driver")


class Architecture(enum.StrEnum):
    """By QEMU's names."""

    X86_64 = "x86_64"
    ARM64 = "aarch64"


@dataclass(frozen=True, eq=False)
class Kernel:
    """How to build for one kernel, and how to boot it."""

    name: str
    #: Makes `build_folder`.
    prepared: Stage
    #: Fill `images`, and make the site's /images/root.img.
    packed: tuple[Stage, ...]
    #: Holds vmlinux, initramfs.cpio, modules.img and rdma_rxe-c.ko.
    images: Path = paths.IMAGES
    architecture: Architecture = Architecture.X86_64
    #: Where its compilers and its QEMU run.
    site: sandbox.Site = sandbox.MAIN
    #: What modules are built against, as the site sees it.
    build_folder: str = "/kernel/build"
    #: For Kbuild.
    variables: tuple[str, ...] = _COMPILER
    #: For its command line.
    options: str = ""
    #: How many times longer its guests may take.
    slowness: int = 1
    #: Text from the names of the guest tests that run unless others are chosen.
    sample: tuple[str, ...] = ("",)

    def ensure_images(self) -> None:
        """Makes what a guest boots from."""
        for stage in self.packed:
            stage.ensure()


def _debian(name: str, stages: setup.DebianKernel, sample: tuple[str, ...] = ("",)) -> Kernel:
    packed = (stages.packed, setup.ROOT_IMAGE)
    return Kernel(name, stages.prepared, packed, stages.images, site=stages.site, sample=sample)


#: The newest of the supported series that Debian's backports have.
STOCK = _debian("stock", setup.STOCK)

_SERIES = [_debian(series, setup.DebianKernel(series, [series])) for series in paths.SERIES]

_FLAVOUR_TESTS = ("verbs/", "test_programs.py", "the_thread_for_timers")
#: Debian's real-time and cloud kernels.
_FLAVOURS = [
    _debian(name, setup.DebianKernel(name, flavour=f"{name}-amd64"), _FLAVOUR_TESTS)
    for name in ("rt", "cloud")
]

#: The stock kernel's crates, compiled by the newest rustc. No kernel has their symbols, so it
#: serves only to compile the module, and cannot load it.
NEWEST_RUSTC = _debian("newest-rustc", setup.DebianKernel("newest-rustc", newest_rustc=True))

DEBUG = Kernel(
    "debug",
    setup.DEBUG_KERNEL,
    (setup.DEBUG_BOOT_IMAGES, setup.ROOT_IMAGE),
    images=paths.IMAGES / "debug",
    build_folder="/kernel/debug",
    variables=("LLVM=1",),
    # KASAN would report only its first finding. The kernel's own time limits grow with ours.
    options="kasan_multi_shot sysctl.kernel.hung_task_timeout_secs=240"
    " rcupdate.rcu_cpu_stall_timeout=120 sysctl.net.core.netdev_unregister_timeout_secs=40"
    " nvme_core.io_timeout=120",
    slowness=4,
)

#: The stock kernel, with the module that its own source tree builds.
IN_TREE = replace(
    STOCK,
    name="in-tree",
    sample=("verbs/test_operations.py", "verbs/test_watching.py", "storage/test_nvme.py"),
)

ARM64 = Kernel(
    "arm64",
    arm64.KERNEL_BUILD,
    (arm64.BOOT_IMAGES,),
    images=arm64.IMAGES,
    architecture=Architecture.ARM64,
    site=arm64.SITE,
    slowness=2,
    # What depends on the size of a page or on the order of memory accesses.
    sample=(
        "verbs/test_bad_arguments.py",
        "verbs/test_cpu_atomics.py",
        "verbs/test_flush.py",
        "verbs/test_on_demand.py",
        "verbs/test_operations.py",
        "verbs/test_resizing.py",
        "verbs/test_ring_memory.py",
        "verbs/test_sizes.py",
        "verbs/test_windows.py",
        "storage/test_nvme.py",
    ),
)

#: User-Mode Linux, which rxe-run boots in place of QEMU.
NATIVE = Kernel(
    "native",
    setup.NATIVE_KERNEL,
    (setup.NATIVE_KERNEL,),
    images=paths.KERNEL / "native",
    build_folder="/kernel/native",
    variables=("ARCH=um",),
)

BY_NAME = {
    kernel.name: kernel for kernel in (STOCK, *_SERIES, *_FLAVOURS, DEBUG, IN_TREE, ARM64, NATIVE)
}
