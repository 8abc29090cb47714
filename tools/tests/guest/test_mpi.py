# SPDX-License-Identifier: GPL-2.0
"""MPI over UCX and libfabric, with no setting that works around the driver."""

from pathlib import Path

import pytest
from flows import carrying

from harness.lab.programs import on_tcp, serve

TRANSPORTS = {
    "ucx": "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
    " -x UCX_TLS=rc_verbs,ud_verbs,self",
    "ofi": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs;ofi_rxm --mca btl self",
}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2]
SOURCE = Path("/src/tools/tests/guest/collectives.c")
#: What each rank of that program sends, at least.
VOLUME = 1 << 20
#: Starts a program in the other guest, as ssh would.
AGENT = '#!/bin/sh\nshift\necho "$*" | exec socat -t 600 - TCP:{}:2222\n'


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_mpi(single, transport):
    single.run("mpicc", "-o", "/tmp/collectives", SOURCE)
    with carrying(single, 2 * VOLUME):
        output = single.run(
            *MPIRUN, *TRANSPORTS[transport].split(), "/tmp/collectives", timeout=100
        )
    assert output.count("verified") == 2


@pytest.mark.long
@pytest.mark.guest(peer="same")
@pytest.mark.timeout(300)
def test_mpi_across_two_guests(two_guests):
    a, b = two_guests
    agent = "/tmp/agent"
    b.shell("hostname peer", "echo 127.0.0.1 peer >>/etc/hosts")
    for node in two_guests:
        node.run("sh", "-c", 'printf %s "$1" >"$0"; chmod +x "$0"', agent, AGENT.format(b.ipv4))
        node.run("mpicc", "-o", "/tmp/collectives", SOURCE)
    places = [
        "--map-by=node",
        "--leave-session-attached",
        "--prtemca",
        "plm_ssh_agent",
        agent,
        "--host",
        f"{a.ipv4},{b.ipv4}",
    ]
    shell = ["socat", "-t", 600, f"TCP-LISTEN:2222,bind={b.ipv4},reuseaddr", "EXEC:sh,stderr"]

    with serve(b, shell, on_tcp(2222)), carrying(a, VOLUME), carrying(b, VOLUME):
        output = a.run(
            *MPIRUN, *places, *TRANSPORTS["ucx"].split(), "/tmp/collectives", timeout=200
        )

    assert output.count("verified") == 2
