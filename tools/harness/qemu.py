# SPDX-License-Identifier: GPL-2.0
"""The virtual machine: its description, and QEMU's command line for it."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from harness import clean, sandbox
from harness.driver import Driver
from harness.kernels import STOCK, Architecture, Kernel

# Emulated `rep movsb` moves a byte at a time, so the guest must not think it fast.
_EMULATED_CPU = "max,la57=off,erms=off,fsrm=off,fsrs=off,fzrm=off,fsrc=off"
# It has pages of every size, and no pointer authentication, which is slow to emulate.
_ARM64_CPU = "neoverse-n1"
_KERNEL_OPTIONS = (
    "quiet panic=-1 oops=panic cryptomgr.notests sysctl.kernel.hung_task_timeout_secs=60"
    # ib_core can find no IPv6 neighbour while a new interface's link-local address is tentative.
    " sysctl.net.ipv6.conf.default.accept_dad=0 sysctl.net.core.devconf_inherit_init_net=1"
)
_CLEAN_OPTIONS = (
    "root=/dev/vda rw net.ifnames=0 systemd.run=/usr/local/sbin/job systemd.wants=multi-user.target"
)
_ARCHITECTURE_OPTIONS = {
    Architecture.X86_64: "console=ttyS0 no_timer_check tsc=reliable",
    Architecture.ARM64: "console=ttyAMA0",
}


@dataclass(frozen=True)
class Machine:
    """What a guest consists of."""

    driver: Driver
    cpus: int = 2
    #: In MiB.
    memory: int = 2048
    #: One CPU, whose clock advances 1 ns for each instruction.
    icount: bool = False
    #: A host folder that the guest has as /share.
    share: Path | None = None
    #: Whether the driver is loaded before the job starts.
    load: bool = True
    #: Whether the job has the terminal.
    interactive: bool = False
    kernel: Kernel = STOCK
    #: The share of the memory that each NUMA node has. The CPUs are divided evenly.
    nodes: tuple[int, ...] = ()
    #: Whether the kernel takes a part of the memory for persistent, as /dev/pmem0.
    pmem: bool = False
    #: Whether the kernel runs interrupt handlers and timers' softirqs in threads.
    threadirqs: bool = False
    #: Whether this is the clean guest, which is given no driver and sees only the job's folder.
    clean: bool = False
    #: The series of Linux that the clean guest boots.
    series: str = "newest"
    #: A folder like `clean.IMAGES`, whose disk keeps what the clean guest writes.
    disk: Path | None = None


@dataclass(frozen=True)
class Cable:
    """One guest's end of the link to another."""

    #: Tells the two ends apart, as the last byte of the MAC address.
    side: int
    #: Carries Ethernet frames, one to a datagram and so without offloads.
    frames: socket.socket
    #: A serial line, over which one guest runs programs in the other.
    control: socket.socket

    @staticmethod
    def ends() -> tuple["Cable", "Cable"]:
        """Both ends of a new link."""
        frames = socket.socketpair(type=socket.SOCK_DGRAM)
        control = socket.socketpair()
        return Cable(1, frames[0], control[0]), Cable(2, frames[1], control[1])

    def descriptors(self) -> tuple[int, int]:
        """What QEMU must inherit."""
        return self.frames.fileno(), self.control.fileno()

    def close(self) -> None:
        """Releases this end."""
        self.frames.close()
        self.control.close()


def command(machine: Machine, job: Path, cable: Cable | None) -> list[str]:
    """The host command that runs `machine` on the job folder `job`."""
    kernel = machine.kernel
    options = f"{_ARCHITECTURE_OPTIONS[kernel.architecture]} {_KERNEL_OPTIONS} {kernel.options}"
    options += " memmap=64M!1G" if machine.pmem else ""
    options += " threadirqs" if machine.threadirqs else ""
    line = [f"qemu-system-{kernel.architecture}", "-nodefaults", "-display", "none", "-no-reboot"]
    line += [*_processor(machine), "-m", str(machine.memory), *_nodes(machine)]
    boot = f"/run/boot/{machine.series}" if machine.clean else "/run/boot"
    line += ["-kernel", f"{boot}/vmlinux", "-initrd", f"{boot}/initramfs.cpio"]
    line += ["-serial", "file:/run/job/console", *_folder("job", "/run/job")]
    line += ["-device", "virtio-serial-pci", *_network(cable)]
    if machine.clean:
        line += ["-append", f"{options} {_CLEAN_OPTIONS}"]
        writes = "cache=unsafe" if machine.disk else "snapshot=on"
        line += ["-drive", f"file=/run/boot/disk.img,format=raw,if=virtio,{writes}"]
        images = machine.disk or clean.IMAGES
        return sandbox.command(line, mounts={"/run/job": job, "/run/boot": images})

    line += ["-append", options]
    for image in ("/images/root.img", "/run/boot/modules.img"):
        line += ["-drive", f"file={image},format=raw,if=virtio,readonly=on"]

    mounts = {"/run/job": job, "/run/boot": kernel.images}
    line += _folder("src", "/src,readonly=on")
    line += _folder("kernel", "/kernel,readonly=on")
    if machine.share:
        mounts["/run/share"] = machine.share
        line += _folder("share", "/run/share")

    if machine.interactive:
        line += ["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]
    return sandbox.command(line, site=kernel.site, mounts=mounts)


def _processor(machine: Machine) -> list[str]:
    native = machine.kernel.architecture is Architecture.X86_64
    emulated = ["-cpu", _EMULATED_CPU] if native else ["-machine", "virt", "-cpu", _ARM64_CPU]
    if machine.icount:
        return ["-accel", "tcg", *emulated, "-smp", "1", "-icount", "shift=0,sleep=off"]
    smp = ["-smp", str(machine.cpus)]
    # /dev/kvm can open on a machine whose CPU does not offer virtualization.
    capable = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    if native and capable and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host", *smp]
    return ["-accel", "tcg,thread=multi", *emulated, *smp]


def _nodes(machine: Machine) -> list[str]:
    if not machine.nodes:
        return []
    cpus, line = machine.cpus // len(machine.nodes), ["-smp", f"sockets={len(machine.nodes)}"]
    for node, share in enumerate(machine.nodes):
        description = f"node,cpus={node * cpus}-{(node + 1) * cpus - 1}"
        if size := machine.memory * share // sum(machine.nodes):
            line += ["-object", f"memory-backend-ram,id=ram{node},size={size}M"]
            description += f",memdev=ram{node}"
        line += ["-numa", description]
    return line


def _folder(tag: str, path: str) -> list[str]:
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"]


def _network(cable: Cable | None) -> list[str]:
    card = "virtio-net-pci,netdev=wire,romfile="
    if cable is None:
        return ["-netdev", "hubport,id=wire,hubid=0", "-device", card]
    frames, control = cable.descriptors()
    return [
        *("-netdev", f"dgram,id=wire,local.type=fd,local.str={frames}"),
        *("-device", f"{card},mac=52:54:00:00:00:{cable.side:02x}"),
        *("-chardev", f"socket,id=control,fd={control}"),
        *("-device", "virtserialport,chardev=control,nr=1"),
    ]
