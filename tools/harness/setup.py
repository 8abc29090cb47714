# SPDX-License-Identifier: GPL-2.0
"""Fills the cache, in stages.

A stage is a script in `stages/`. Its stamp is a digest of the script, its inputs and the stamps
of the stages it builds on. The stamp is removed before the script starts and written once it has
succeeded, and every script copes with what an interrupted run of itself left behind.
"""

import hashlib
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import host, paths, progress, sandbox
from harness.lock import locked

_SCRIPTS = paths.HARNESS / "stages"


@dataclass(frozen=True)
class Stage:
    """One step of the set-up."""

    name: str
    title: str
    #: Stages that come first, and whose repetition makes this one stale.
    builds_on: tuple["Stage", ...] = ()
    #: Stages that only come first.
    after: tuple["Stage", ...] = ()
    inputs: tuple[Path, ...] = ()
    network: bool = False
    privileged: bool = False
    site: sandbox.Site = sandbox.MAIN
    #: The name of another stage, if this one runs that one's script at its own site.
    like: str = ""
    #: For the script.
    environment: Mapping[str, str] = field(default_factory=dict)

    def ensure(self) -> None:
        """Runs this stage and those before it, where they are stale."""
        for stage in (*self.after, *self.builds_on):
            stage.ensure()
        if self._is_current():
            return
        with locked(paths.STAMPS / f"{self.name}.lock", self.title):
            if self._is_current():
                return
            self._stamp.unlink(missing_ok=True)
            digest = self._digest()
            progress.run(self.title, self._prepare(), paths.STAMPS / f"{self.name}.log")
            self._stamp.write_text(f"{digest} {uuid.uuid4()}\n")

    @property
    def _script(self) -> Path:
        return _SCRIPTS / f"{self.like or self.name}.sh"

    @property
    def _stamp(self) -> Path:
        return paths.STAMPS / self.name

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for file in (self._script, *self.inputs, *(stage._stamp for stage in self.builds_on)):
            # Rewording a comment does not cost a kernel build.
            lines = (line.strip() for line in file.read_bytes().splitlines())
            digest.update(b"\n".join(line for line in lines if line and not line.startswith(b"#")))
        digest.update("".join(self.environment.values()).encode())
        return digest.hexdigest()

    def _is_current(self) -> bool:
        try:
            return self._stamp.read_text().startswith(self._digest())
        except FileNotFoundError:
            return False

    def _prepare(self) -> list[str]:
        """Returns the command that runs the script."""
        argv = ["bash", str(self._script.relative_to(paths.CHECKOUT))]
        return sandbox.command(
            argv,
            site=self.site,
            environment=self.environment,
            network=self.network,
            privileged=self.privileged,
        )


class _HostStage(Stage):
    """A stage that makes a root, and so cannot run in it."""

    def _is_current(self) -> bool:
        return super()._is_current() and self.site.root.is_dir() and bool(shutil.which("bwrap"))

    def _prepare(self) -> list[str]:
        # Debian 12 shipped without the keys of Debian 13; an update of its keyring has them.
        host.install("bubblewrap", "ca-certificates", "debian-archive-keyring", "mmdebstrap")
        self.site.root.parent.mkdir(exist_ok=True)
        # mmdebstrap outlives a script that is killed. It inherits this lock, so the next one waits.
        lock = ["flock", str(self._stamp.with_name("mmdebstrap.lock"))]
        return host.as_root([*lock, "bash", str(self._script), str(self.site.root)])


def own_root(name: str, purpose: str, site: sandbox.Site) -> Stage:
    """The stages that give `site` a root with the packages of `stages/NAME/packages.txt`."""
    title = f"Creating a Debian 13 root for {purpose}"
    return Stage(
        f"{name}/packages",
        f"Installing the tools for {purpose}",
        builds_on=(_HostStage(f"{name}/bootstrap", title, site=site, like="bootstrap"),),
        inputs=(_SCRIPTS / name / "packages.txt",),
        network=True,
        privileged=True,
        site=site,
    )


def plain_root(release: str) -> Stage:
    """The stage that makes a root of this Debian release with rdma-core's programs and no more."""
    site = sandbox.Site(paths.PLAIN_ROOTS / release)
    title = f"Creating a plain root of Debian {release}"
    return _HostStage(f"plain-{release}", title, site=site, like="plain-root")


_BOOTSTRAP = _HostStage("bootstrap", "Creating a Debian 13 root")
PACKAGES = Stage(
    "packages",
    "Installing compilers, QEMU and RDMA programs in the root",
    builds_on=(_BOOTSTRAP,),
    inputs=(_SCRIPTS / "packages.txt",),
    network=True,
    privileged=True,
)
LINTERS = Stage(
    "linters",
    "Installing the linters that Debian lacks",
    builds_on=(_BOOTSTRAP,),
    after=(PACKAGES,),
    inputs=(_SCRIPTS / "requirements.txt",),
    network=True,
    privileged=True,
)


class DebianKernel:
    """The stages behind one of Debian's x86-64 kernels: the first of `series` that it has.

    Any but the stock kernel has a `name`, and under that a folder of its own in the cache.
    """

    def __init__(
        self,
        name: str = "",
        series: Sequence[str] = tuple(reversed(paths.SERIES)),
        flavour: str = "amd64",
        *,
        newest_rustc: bool = False,
    ) -> None:
        folder = paths.CACHE / "kernels" / name
        #: Where modules are built for it, and where its guests run.
        self.site = (
            sandbox.Site(paths.ROOT, {"/kernel": folder / "kernel"}) if name else sandbox.MAIN
        )
        self.images = folder / "images" if name else paths.IMAGES
        site = sandbox.Site(paths.ROOT, {**self.site.folders, "/images": self.images})
        place = f"kernels/{name}/" if name else ""

        self.unpacked = Stage(
            f"{place}kernel",
            "Fetching Debian's kernel",
            builds_on=(_BOOTSTRAP,),
            after=(PACKAGES,),
            inputs=(_SCRIPTS / "archive.sh",),
            network=True,
            site=site,
            like="kernel",
            environment={"SERIES": " ".join(series), "FLAVOUR": flavour},
        )
        self.compiler = Stage(
            f"{place}compiler",
            "Finding the kernel's Rust compiler",
            builds_on=(self.unpacked,),
            inputs=(paths.ROOT / "usr/bin/rustc",),
            network=True,
            site=site,
            like="compiler",
            environment={"NEWEST": "1"} if newest_rustc else {},
        )
        self.prepared = Stage(
            f"{place}kernel-build",
            "Preparing the kernel's Rust crates (a few minutes)",
            builds_on=(self.compiler,),
            site=site,
            like="kernel-build",
        )
        completed = Stage(
            f"{place}cloud-modules",
            "Building the modules that the cloud kernel lacks",
            builds_on=(self.prepared,),
            site=site,
            like="cloud-modules",
        )
        modules = Stage(
            f"{place}modules-image",
            "Packing the kernel's modules",
            builds_on=(completed if flavour.startswith("cloud") else self.unpacked,),
            site=site,
            like="modules-image",
        )
        self.packed = Stage(
            f"{place}boot-images",
            "Packing the guests' initramfs",
            builds_on=(modules,),
            inputs=(paths.HARNESS / "boot/initramfs.sh",),
            site=site,
            like="boot-images",
        )


STOCK = DebianKernel()
KERNEL, KERNEL_BUILD, BOOT_IMAGES = STOCK.unpacked, STOCK.prepared, STOCK.packed
ROOT_IMAGE = Stage("root-image", "Packing the guests' root", builds_on=(PACKAGES,), privileged=True)

_DEBUG_TOOLS = Stage(
    "debug-tools",
    "Installing LLVM's linker and tools in the root",
    builds_on=(_BOOTSTRAP,),
    after=(PACKAGES,),
    network=True,
    privileged=True,
)
DEBUG_KERNEL = Stage(
    "debug-kernel",
    "Building the debug kernel (about half an hour of CPU time)",
    builds_on=(KERNEL,),
    after=(_DEBUG_TOOLS,),
    inputs=(_SCRIPTS / "debug.config", paths.ROOT / "usr/bin/rustc"),
)

_DEBUG_SITE = sandbox.Site(
    paths.ROOT,
    {
        "/kernel": paths.KERNEL / "debug-packages",
        "/kernel/source": paths.KERNEL / "source",
        "/images": paths.IMAGES / "debug",
    },
)
_DEBUG_MODULES_IMAGE = Stage(
    "debug-modules-image",
    "Packing the debug kernel's modules",
    builds_on=(Stage("debug-install", "Installing the debug kernel", builds_on=(DEBUG_KERNEL,)),),
    site=_DEBUG_SITE,
    like="modules-image",
)
DEBUG_BOOT_IMAGES = Stage(
    "debug-boot-images",
    "Packing the debug kernel's initramfs",
    builds_on=(_DEBUG_MODULES_IMAGE,),
    inputs=BOOT_IMAGES.inputs,
    site=_DEBUG_SITE,
    like="boot-images",
)

NATIVE_KERNEL = Stage(
    "native-kernel",
    "Building rxe-run's kernel (about a quarter of an hour of CPU time)",
    builds_on=(KERNEL,),
    inputs=(*sorted((paths.CHECKOUT / "rxe-run/kernel").glob("*")), paths.ROOT / "usr/bin/rustc"),
)

DAPL = Stage("dapl", "Fetching uDAPL", after=(PACKAGES,), network=True)

#: Debian 12 and 13.
PLAIN_ROOTS = (plain_root("bookworm"), plain_root("trixie"))

ALL = (DAPL, BOOT_IMAGES, ROOT_IMAGE, KERNEL_BUILD, LINTERS, NATIVE_KERNEL, *PLAIN_ROOTS)
