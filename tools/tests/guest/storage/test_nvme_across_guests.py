# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics on a link that carries single packets."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from flows import carrying, losing_one_percent

from harness.lab import nvme
from harness.lab.process import ProgramError
from storage.disks import MIB, verify

SMALL_GUEST = 256
# Both tests that use it share one boot.
between_ours = pytest.mark.guest(peer="same", memory=SMALL_GUEST)


@contextmanager
def ext4(node, disk):
    node.shell(f"mkfs.ext4 -q -E nodiscard {disk}", f"mount {disk} /mnt")
    try:
        yield Path("/mnt")
    finally:
        node.run("umount", "/mnt")


@contextmanager
def remote_disk(host, target, **options):
    """The host does not say why the target has disconnected, so a failure gets the target's log."""
    with nvme.target(target, **options):
        try:
            with nvme.connected(host, target.ipv4) as disk:
                yield disk
        except ProgramError as error:
            error.add_note(f"The target:\n{target.shell('dmesg | tail', 'rdma statistic show')}")
            raise


@pytest.mark.guest(peer="c")
# As the host, the C driver fails at its first ACK timeout, which a debug kernel is slow enough for.
@pytest.mark.parametrize("role", ["host", pytest.param("target", marks=pytest.mark.quick)])
def test_against_the_c_driver(two_guests, role):
    host, target = two_guests if role == "host" else reversed(two_guests)
    with remote_disk(host, target) as disk:
        verify(host, disk)


@between_ours
@pytest.mark.timeout(240)
def test_under_loss(two_guests):
    host, target = two_guests
    with remote_disk(host, target) as disk, losing_one_percent(host), losing_one_percent(target):
        verify(host, disk, timeout=200)


@pytest.mark.long
@between_ours
@pytest.mark.timeout(600)
def test_writing_back_twice_the_memory(two_guests):
    """Memory is freed only by sending it, so the driver must send while there is none."""
    host, target = two_guests
    noise = os.urandom(MIB)
    blocks = range(2 * SMALL_GUEST)

    def block(number):
        return noise[number:] + noise[:number]

    with (
        remote_disk(host, target, size=3 * SMALL_GUEST * MIB) as disk,
        ext4(host, disk) as folder,
        (folder / "data").open("w+b") as file,
    ):
        with carrying(host, len(blocks) * MIB):
            for number in blocks:
                file.write(block(number))
            os.fsync(file.fileno())

        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.seek(0)
        assert [number for number in blocks if file.read(MIB) != block(number)] == []
