# SPDX-License-Identifier: GPL-2.0
"""Both ends of NVMe over Fabrics."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from harness.lab import configfs
from harness.lab.configfs import Step, backing_file, folder, link, setting, wait_for_disk
from harness.lab.node import Host, Node
from harness.lab.process import ProgramError

NAME = "nqn.2014-08.org.example:rxe"
#: Where the target keeps its disk.
IMAGE = "/tmp/nvme.img"

_PORT = 4420


def target(
    node: Node, size: int = 32 << 20, version: int = 4, *, srq: bool = False, anywhere: bool = False
) -> AbstractContextManager[None]:
    """Offers a disk of `size` bytes at the node's address, or `anywhere` that devices come up."""
    address = {4: "0.0.0.0", 6: "::"}[version] if anywhere else node.address(version)
    subsystem = configfs.ROOT / "nvmet/subsystems" / NAME
    disk = subsystem / "namespaces/1"
    port = configfs.ROOT / "nvmet/ports/1"
    return configfs.configured(
        node,
        "nvmet",
        Step(f"modprobe nvmet-rdma use_srq={int(srq)}", "rmmod nvmet-rdma"),
        backing_file(IMAGE, size),
        folder(subsystem),
        setting(subsystem / "attr_allow_any_host", 1),
        folder(disk),
        setting(disk / "device_path", IMAGE),
        setting(disk / "buffered_io", 1),
        setting(disk / "enable", 1),
        folder(port),
        setting(port / "addr_trtype", "rdma"),
        setting(port / "addr_adrfam", f"ipv{version}"),
        setting(port / "addr_traddr", address),
        setting(port / "addr_trsvcid", _PORT),
        link(port / "subsystems" / NAME, subsystem),
    )


def discover(host: Host, address: str) -> str:
    """The discovery log of the target at `address`."""
    host.run("modprobe", "nvme-rdma")
    return host.run("nvme", "discover", *_place(address))


def connect(host: Host, address: str, *options: str) -> None:
    """Connects to the disk at `address`."""
    host.run("modprobe", "nvme-rdma")
    # A busy emulator can miss the default keep-alive deadline of 5 s.
    host.run("nvme", "connect", *_place(address), f"--nqn={NAME}", "--keep-alive-tmo=60", *options)


def block_device(host: Host) -> str:
    """The block device of the connection, once it is there."""
    return wait_for_disk(host, "/sys/block/nvme*n1")


def disconnect(host: Host) -> None:
    """Ends the connection, if there is one."""
    host.run("nvme", "disconnect", f"--nqn={NAME}", timeout=120)


@contextmanager
def connected(host: Host, address: str, *options: str) -> Iterator[str]:
    """The block device for the disk at `address`, on a connection that must not break."""
    before = _recoveries(host)
    connect(host, address, *options)
    try:
        yield block_device(host)
        if _recoveries(host) != before:
            log = host.shell("dmesg | tail -40", "rdma statistic show")
            raise ProgramError(f"The host had to reconnect:\n{log}")
    finally:
        disconnect(host)


def _recoveries(host: Host) -> int:
    """How often the host has given a connection up, which programs see only as a pause."""
    return host.run("dmesg").count("starting error recovery")


def _place(address: str) -> tuple[str, ...]:
    return "--transport=rdma", f"--traddr={address}", f"--trsvcid={_PORT}"
