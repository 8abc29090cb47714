# SPDX-License-Identifier: GPL-2.0
"""NFS over RDMA, with client and server on one device."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from flows import carrying

from storage.disks import MIB, verify

PORT = 20049
EXPORT = Path("/srv")
MOUNT = Path("/mnt")


@pytest.fixture(scope="module")
def server(single):
    with ExitStack() as stack:
        single.shell(
            "modprobe --all nfsd rpcrdma",
            "mount -t nfsd nfsd /proc/fs/nfsd",
            f"mount -t tmpfs export {EXPORT}",
            f"exportfs -o rw,fsid=0,insecure,no_root_squash {single.ipv4}:{EXPORT}",
        )
        stack.callback(single.shell, "exportfs -ua", f"umount {EXPORT} /proc/fs/nfsd")
        stack.enter_context(single.start("rpc.mountd", "--foreground", "--no-nfs-version=3"))
        # No file can be opened in the grace period, and this is the shortest.
        times = ["--grace-time=10", "--lease-time=10"]
        single.run("rpc.nfsd", "--no-nfs-version=3", *times, f"--rdma={PORT}", 2)
        stack.callback(single.run, "rpc.nfsd", 0)
        yield single


@contextmanager
def mounted(node):
    options = f"vers=4.2,proto=rdma,port={PORT},soft"
    node.run("mount", "-t", "nfs", "-o", options, f"{node.ipv4}:/", MOUNT)
    try:
        yield
    finally:
        node.run("umount", MOUNT)


def test_files_survive_a_remount(server):
    # Small files travel inside the call, and large ones in chunks that the server reads or writes.
    files = {str(size): os.urandom(size) for size in (1, 1000, 4097, 70001, 4 * MIB + 3)}

    with carrying(server, 4 * MIB), mounted(server):
        for name, data in files.items():
            (MOUNT / name).write_bytes(data)
    assert [name for name, data in files.items() if (EXPORT / name).read_bytes() != data] == []

    with carrying(server, 4 * MIB), mounted(server):
        assert [name for name, data in files.items() if (MOUNT / name).read_bytes() != data] == []


def test_direct_io_from_unaligned_buffers(server):
    """These make scatterlists that start and end inside a page."""
    with mounted(server):
        verify(server, MOUNT / "direct", "--iomem_align=512", size=4 * MIB)
