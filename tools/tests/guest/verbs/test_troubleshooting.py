# SPDX-License-Identifier: GPL-2.0
"""Each fault of the troubleshooting page moves the counters that the page gives for it, alone."""

import re
from contextlib import contextmanager
from pathlib import Path as File

from verbs.support.connection import Path, aim, connect
from verbs.support.constants import RC, Status
from verbs.support.requests import read, write

PAGE = File("/src/Documentation/troubleshooting.rst").read_text()
#: For each row of the page's table: the counters of the requester, and those of the responder.
SIGNS = {
    cause: [set(re.findall(r"``(\w+)``", cell)) for cell in cells]
    for cause, *cells in re.findall(r"\* - `(.+)`_\n +- (.+)\n +- (.+)", PAGE)
}
TELLING = set().union(*(names for cells in SIGNS.values() for names in cells))
HASTY = Path(timeout=14, retries=2, mtu=4096)


@contextmanager
def diagnosed_as(cause, a, b):
    def counters():
        return [{name: end.device.counter(name) for name in TELLING} for end in (a, b)]

    before = counters()
    yield
    moved = [
        {name for name in TELLING if new[name] != old[name]}
        for old, new in zip(before, counters(), strict=True)
    ]
    assert [name for name, signs in SIGNS.items() if signs == moved] == [cause], moved


def test_a_wrong_remote_key(a, b):
    with diagnosed_as("A wrong remote key", a, b):
        near, _ = connect(a, b)
        target = b.zeroes(64)
        wrong = target.but(rkey=target.rkey + 1)
        assert near.attempt(write(wrong, a.noise(64))) == Status.REM_ACCESS_ERR


def disagreeing(a, b, here, there):
    near, far = a.qp(), b.qp()
    aim(near, far, Path(mtu=here))
    aim(far, near, Path(mtu=there))
    return near


def test_a_write_between_different_path_mtus(a, b):
    for mtus in ((1024, 4096), (4096, 1024)):
        with diagnosed_as("Different path MTUs", a, b):
            request = write(b.zeroes(9000), a.noise(9000))
            assert disagreeing(a, b, *mtus).attempt(request) == Status.REM_INV_REQ_ERR


def test_a_read_between_different_path_mtus(a, b):
    before = a.device.counter("path_mtu_mismatch")
    request = read(b.noise(9000), a.zeroes(9000))
    assert disagreeing(a, b, 4096, 1024).attempt(request) == Status.BAD_RESP_ERR
    assert a.device.counter("path_mtu_mismatch") == before + 1


def test_different_interface_mtus(a, b):
    mtu = b.node.run("cat", f"/sys/class/net/{b.node.netdev}/mtu").strip()
    b.node.ip(f"link set {b.node.netdev} mtu 1500")
    try:
        with diagnosed_as("Different interface MTUs", a, b):
            near, _ = connect(a, b, RC, HASTY)
            near.run(write(b.zeroes(64), a.noise(64)))
            assert near.attempt(write(b.zeroes(4000), a.noise(4000))) == Status.RETRY_EXC_ERR
    finally:
        b.node.ip(f"link set {b.node.netdev} mtu {mtu}")


def test_a_firewall(a, b):
    chain = "type filter hook input priority 0; udp dport 4791 drop;"
    b.node.run("nft", f"table inet wall {{ chain in {{ {chain} }}; }}")
    try:
        with diagnosed_as("A firewall", a, b):
            near, _ = connect(a, b, RC, HASTY)
            assert near.attempt(write(b.zeroes(64), a.noise(64))) == Status.RETRY_EXC_ERR
    finally:
        b.node.run("nft", "delete table inet wall")
