# SPDX-License-Identifier: GPL-2.0
"""RDS cannot pin a file on persistent memory, so its kernel QP uses on-demand paging."""

import ctypes
import mmap
import struct
from pathlib import Path

import pytest
from stability.support.worker import Worker
from verbs.support.absent import faulting_workers
from verbs.support.constants import PAGE
from verbs.support.libibverbs import check
from verbs.support.memory import libc, map_memory, noise
from verbs.support.waiting import eventually

from harness.lab.networks import GUEST
from harness.lab.node import Node
from harness.lab.waiting import wait_for
from storage.test_rds import SOL_RDS, bound

RDS_GET_MR = 2
RDS_CMSG_RDMA_ARGS = 1
RDS_RDMA_READWRITE = 1
SECOND = "192.0.2.3"
DATA = noise(3 * PAGE)

pytestmark = pytest.mark.guest(pmem=True, icount=True)


@pytest.fixture
def single():
    """It stays until the guest ends. For each on-demand region RDS leaks a reference to its device,
    and so its PD, of which ib_core would warn when the device is removed."""
    node = Node(device="rxe0", netdev="v0", number=1)
    GUEST.ip("link add v0 type veth peer name v1", "link set v1 up")
    node.bring_up()
    node.wait_until_usable()
    return node


@pytest.fixture
def folder(single, tmp_path):
    """A file system that is mapped without a page cache."""
    single.shell("modprobe -a nd_e820 nd_pmem ext4 rds_rdma")
    wait_for(Path("/dev/pmem0").exists, "the persistent memory")
    single.shell("mkfs.ext4 -q -b 4096 /dev/pmem0", f"mount -o dax /dev/pmem0 {tmp_path}")
    return tmp_path


def write_while_frozen(node, folder):
    with bound(node.ipv4) as near, bound(SECOND) as far, (folder / "file").open("w+b") as file:
        # RDS knows the device of an address once that has sent something.
        for sender, receiver in (near, far), (far, near):
            sender.sendto(b"connect", receiver.getsockname())
            receiver.recv(100)
        file.truncate(len(DATA))
        source, target = map_memory(len(DATA)).store(DATA), map_memory(len(DATA), file.fileno())
        cookie, pieces = ctypes.c_uint64(), (ctypes.c_uint64 * 2)(source.address, source.size)
        region = struct.pack("4Q", target.address, target.size, ctypes.addressof(cookie), 0)
        far.setsockopt(SOL_RDS, RDS_GET_MR, region)
        # RDS has prefetched the pages.
        check(libc.madvise(target.address, target.size, mmap.MADV_DONTNEED))
        node.run("fsfreeze", "--freeze", folder)
        yield
        place = cookie.value, 0, target.size, ctypes.addressof(pieces), 1
        request = SOL_RDS, RDS_CMSG_RDMA_ARGS, struct.pack("7Q", *place, RDS_RDMA_READWRITE, 0)
        near.sendmsg([b"written"], [request], 0, far.getsockname())
        assert far.recv(100) == b"written"
        assert target.holds(DATA)


def test_a_fault_is_not_taken_by_the_workers_that_carry_writeback(single, folder):
    single.shell(f"ip address add {SECOND}/24 dev {single.netdev}")
    with Worker(write_while_frozen(single, folder)) as worker:
        worker.advance(1)
        try:
            assert eventually(faulting_workers, "a page fault") == ["rxe_pager"]
        finally:
            single.run("fsfreeze", "--unfreeze", folder)
        worker.join()
