# SPDX-License-Identifier: GPL-2.0
"""Unchanged rdma-core and perftest programs, between our devices and against the C driver."""

import re

import pytest

from harness.lab.networks import Pair
from harness.lab.programs import exchange, on_cm, on_tcp
from harness.lab.waiting import SLOWNESS

AGAINST_C = pytest.mark.guest(peer="c")
ON_PORT = on_tcp(18515)
# A slow kernel takes longer over a burst than the programs' ACK timeout of 67 ms. perftest can
# be given another, and ibv_srq_pingpong a smaller burst.
PATIENCE, SRQ_PAIRS = (["-u", 20], 2) if SLOWNESS > 1 else ([], 16)


@pytest.fixture(
    params=[
        "veth",
        pytest.param("c_client", marks=AGAINST_C),
        pytest.param("c_server", marks=AGAINST_C),
    ]
)
def ends(request):
    """The server's node and the client's."""
    a, b = request.getfixturevalue("pair" if request.param == "veth" else "two_guests")
    return Pair(b, a) if request.param == "c_server" else Pair(a, b)


PINGPONGS = {
    "rc": "rc -s 16384",
    "rc_odd_size": "rc -s 70001",
    "rc_events": "rc -e",
    "rc_wr_api": "rc -N",
    "uc": "uc -s 16384",
    "ud": "ud -s 1024",
    "srq": f"srq -q {SRQ_PAIRS}",
}


@pytest.mark.parametrize(
    ("case", "version"), [*((case, 4) for case in PINGPONGS), ("rc", 6), ("ud", 6)]
)
def test_pingpong(ends, case, version):
    transport, *options = PINGPONGS[case].split()

    def command(node):
        place = ["-d", node.device, "-g", node.gid_index(version)]
        return [f"ibv_{transport}_pingpong", *place, "--chk", "-n", 50, *options]

    server, client = ends
    outputs = exchange(
        (server, command(server)), (client, [*command(client), server.ipv4]), ON_PORT
    )

    for output in outputs:
        assert "50 iters in" in output
        # A mismatch does not change the exit status.
        assert "invalid data" not in output


@pytest.mark.parametrize("version", [4, 6])
def test_rping(ends, version):
    server, client = ends
    options = ["-a", server.address(version), "-C", 20, "-S", 8192, "-V"]

    outputs = exchange(
        (server, ["rping", "-s", *options]), (client, ["rping", "-c", "-v", *options]), on_cm
    )

    assert re.findall(r"rdma-ping-(\d+):", outputs.client) == [str(n) for n in range(20)]


@pytest.mark.parametrize("command", ["ucmatose -c 8", "udaddy"], ids=["ucmatose", "udaddy"])
def test_rdma_cm(ends, command):
    server, client = ends
    argv = command.split()

    outputs = exchange((server, argv), (client, [*argv, "-s", server.ipv4]), on_cm)

    for output in outputs:
        assert "data transfers complete" in output
        assert "return status 0" in output


# The program, the message size and any further options.
PERFTESTS = {
    "send_bw": "send_bw 65536",
    "write_bw": "write_bw 65536",
    "read_bw": "read_bw 65536",
    "atomic_bw": "atomic_bw 8 -A FETCH_AND_ADD",
    "send_lat": "send_lat 2",
    "write_lat": "write_lat 2",
    "read_lat": "read_lat 2",
    "atomic_lat": "atomic_lat 8 -A CMP_AND_SWAP",
    "uc_send_bw": "send_bw 4096 -c UC",
    "uc_write_bw": "write_bw 4096 -c UC",
    "ud_send_bw": "send_bw 1024 -c UD",
    "ud_send_lat": "send_lat 2 -c UD",
    "cm_send_bw": "send_bw 65536 -R",
    "cm_write_bw": "write_bw 65536 -R",
    "srq": "send_bw 65536 --use-srq -q 4",
    "inline": "send_lat 64 -I 64 -e",
    "immediate": "write_bw 65536 --write_with_imm",
    "both_ways": "write_bw 65536 -b -q 4 -l 4",
}


@pytest.mark.parametrize("case", PERFTESTS)
def test_perftest(ends, case):
    program, size, *options = PERFTESTS[case].split()
    if not program.startswith("atomic"):
        options += ["-s", size]
    queue_pairs = int(options[options.index("-q") + 1]) if "-q" in options else 1

    def command(node):
        return [
            f"ib_{program}",
            "-d",
            node.device,
            "-x",
            node.gid_index(),
            "-F",
            "-n",
            20,
            *PATIENCE,
            *options,
        ]

    server, client = ends
    outputs = exchange(
        (server, command(server)),
        (client, [*command(client), server.ipv4]),
        on_cm if "-R" in options else ON_PORT,
    )

    # perftest checks each completion's status, and then prints the size and the count.
    assert re.search(rf"^ *{size} +{20 * queue_pairs} ", outputs.client, re.MULTILINE)
