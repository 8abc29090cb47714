# SPDX-License-Identifier: GPL-2.0
"""Reliable Datagram Sockets over RDMA."""

import os
import socket
from contextlib import contextmanager

import pytest
from flows import carrying

SOL_RDS = 276
SO_RDS_TRANSPORT = 8
RDS_TRANS_IB = 0
SIZES = (1, 1000, 4096, 4097, 65536) * 5


@contextmanager
def bound(address):
    with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as end:
        end.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
        end.bind((address, 4000))
        end.settimeout(60)
        yield end


@pytest.fixture
def rds(single):
    single.shell("modprobe rds_rdma")
    yield
    # RDS reconnects while its device is being removed, and rdma_cm warns if the removal overtakes
    # rdma_resolve_addr(). Without an address that call fails before it has found the device.
    # Unloading RDS is no way out: with a live connection that corrupts its own lists.
    single.shell(f"ip -4 address flush dev {single.netdev}")


@pytest.mark.usefixtures("rds")
def test_messages_arrive_whole_both_ways(single):
    # RDS would deliver between sockets of one address by itself.
    second = "192.0.2.3"
    single.shell(f"ip address add {second}/24 dev {single.netdev}")

    with bound(single.ipv4) as a, bound(second) as b, carrying(single, 2 * sum(SIZES)):
        for size in SIZES:
            for sender, receiver in (a, b), (b, a):
                message = os.urandom(size)
                sender.sendto(message, receiver.getsockname())
                assert receiver.recvfrom(size + 1) == (message, sender.getsockname())
