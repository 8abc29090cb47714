# SPDX-License-Identifier: GPL-2.0
"""The device, the cluster and its links."""

import re
import socket
import subprocess
import time
from pathlib import Path

import pytest
from running import RSH, bash, complaint, output, run, started
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap

COUNTERS = "/sys/class/infiniband/rxe0/ports/1/hw_counters"
#: The options and the server of one node that talks to itself, and of two nodes.
PLACES = pytest.mark.parametrize(
    ("nodes", "server"), [("--nodes=1", "node1"), ("--nodes=2", "node2")], ids=["one", "two"]
)


def both(server, command):
    """A script that runs `command` on `server`, and here as its client."""
    return f"{RSH} {server} '{command}' >server.out & retry {command} {server}; wait $!\n"


def pingpong(server, *options, size=1, count=1, gid=1):
    """The seconds that each of `count` checked round trips takes."""
    command = f"ibv_rc_pingpong -g {gid} --chk --events -s {size} -n {count}"
    text = bash(both(server, command), *options)
    # It is the server that checks the data.
    assert "invalid data" not in Path("server.out").read_text()
    return float(re.search(r"([\d.]+) usec/iter", text)[1]) / 1e6


def count_after_rping(server, counter, *options):
    """Sends 3 MB each way over a lossy path, checks the data, and returns the client's `counter`.

    Not a pingpong: each end of that leaves once it is done, though its last ACK may be lost.
    rping's server stays until its client has compared all the data.
    """
    sizes = "-S 60000 -C 50"
    script = f"""
        {RSH} {server} rping -s {sizes} &>/dev/null &
        retry rping -c -a {server} -V {sizes}
        cat {COUNTERS}/{counter}
    """
    text = bash(script, *options)
    assert "mismatch" not in text
    return int(text.split()[-1])


def test_the_device_is_ready_at_once():
    port = "/sys/class/infiniband/rxe0/ports/1"
    files = [f"{port}/{name}" for name in ("state", "gids/1", "gids/2")]
    assert output("cat", *files).decode().splitlines() == [
        "4: ACTIVE",
        "0000:0000:0000:0000:0000:ffff:0a00:0001",
        "fd00:0000:0000:0000:0000:0000:0000:0001",
    ]


def test_the_host_name_leads_to_the_device_and_memory_can_be_locked():
    assert bash("hostname; hostname -i; ulimit -l").split() == ["node1", "10.0.0.1", "unlimited"]


def test_it_has_no_route_out_and_does_not_reach_the_hosts_own_sockets():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"</dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert b"Connection refused" in run("bash", "-c", connect).stderr
    routes = bash("ip route; ip -6 route").splitlines()
    assert [route.split()[0] for route in routes] == ["10.0.0.0/24", "fd00::/64", "fe80::/64"]


def test_each_node_has_its_name_its_device_and_the_callers_files():
    script = f"""
        export WORD='a  b'
        for node in $(</run/rxe-run/hosts); do
            {RSH} $node 'ibv_devices | grep -c rxe0 >$(hostname);' 'echo "$WORD" $(hostname -i)'
        done"""
    assert bash(script, "--nodes=12").splitlines() == [f"a  b 10.0.0.{n}" for n in range(1, 13)]
    assert {Path(f"node{n}").read_text() for n in range(1, 13)} == {"1\n"}


def test_rsh_carries_streams_and_status_from_any_node_to_any():
    inner = f"{RSH} fd00::3 'hostname >&2; cat; exit 9'"
    done = run("--nodes=3", RSH, "10.0.0.2", inner, input=bytes(range(256)) * 1000)
    assert (done.returncode, done.stderr) == (9, b"node3\n")
    assert done.stdout == bytes(range(256)) * 1000


@pytest.mark.parametrize(("sent", "received"), [("TERM", "TERM"), ("KILL", "HUP")])
def test_the_end_of_rsh_reaches_its_command(sent, received):
    script = f"""
        {RSH} node2 'trap "touch ended; exit" {received}; touch began; sleep 100 >&- 2>&- & wait' &
        retry test -e began; kill -{sent} $!; retry test -e ended"""
    bash(script, "--nodes=2")


def test_rsh_names_an_unknown_node():
    assert '"node3"' in complaint(run("--nodes=2", RSH, "node3", "true"))


@pytest.mark.parametrize("address", ["node2", "node2-ip6"])
def test_rdma_cm_connects_two_nodes(address):
    options = f"-a {address} -C 10 -V"
    script = f"{RSH} node2 rping -s {options} & retry rping -c -v {options}; wait $!"
    assert "rdma-ping-9" in bash(script, "--nodes=2")


@PLACES
@pytest.mark.parametrize("gid", [0, 1, 2])
def test_a_delay_applies_once_each_way(nodes, server, gid):
    seconds = pingpong(server, nodes, "--delay=50ms", count=10, gid=gid)
    assert 0.1 <= seconds < 0.15


@PLACES
def test_a_rate_limits_the_link(nodes, server):
    seconds = pingpong(server, nodes, "--rate=40Mbit", size=1_000_000, count=3)
    assert 20e6 < 2 * 8e6 / seconds < 40e6


@PLACES
def test_lost_packets_are_sent_again(nodes, server):
    # Of the 3,000 packets that come to the client, some 150 are lost.
    assert count_after_rping(server, "out_of_seq_request", nodes, "--loss=5%") > 50


def test_the_share_of_lost_packets_is_as_asked():
    text = bash("ping -q -c 2000 -i 0.002 -W 1 node2", "--nodes=2", "--loss=10%")
    # A round trip has two chances, and this is five standard deviations.
    assert abs(float(re.search(r"([\d.]+)% packet loss", text)[1]) - 19) < 4.5


@PLACES
@pytest.mark.parametrize(("mtu", "payload"), [(1500, 1024), (9000, 4096)])
def test_a_capture_has_single_packets_with_their_icrc(nodes, server, mtu, payload):
    command = f"ibv_rc_pingpong -g 1 -m {payload} -s {8 * payload} -n 2"
    bash(both(server, command), nodes, f"--mtu={mtu}", "--pcap=a capture")
    packets = [packet for packet in rdpcap("a capture") if BTH in packet]
    assert sum(len(packet[BTH].payload) == payload for packet in packets) >= 2 * 2 * 8
    for packet in packets:
        assert len(packet[BTH].payload) <= payload
        recorded, packet[BTH].icrc = bytes(packet), None
        assert bytes(packet)[-4:] == recorded[-4:]


def test_a_capture_is_whole_after_kill_9():
    script = "ping -c 3 -i 0.01 node2 >/dev/null; echo ready; sleep 100"
    with started("--nodes=2", "--pcap=capture", "sh", "-c", script):
        pass
    assert sum(packet.haslayer("ICMP") for packet in rdpcap("capture")) == 6


def test_a_capture_that_cannot_be_written_is_a_failure():
    assert "--pcap" in complaint(run("--pcap=/dev/full", "true"))


def test_perftests_figure_agrees_with_the_hosts_clock():
    """The link's rate is kept by the host's clock, and a full frame has 58 bytes of headers."""
    command = "ib_write_bw --report_gbits --output=bandwidth -x 1 -s 1000000 -n 30 -t 4"
    start = time.monotonic()
    text = bash(both("node2", command), "--nodes=2", "--rate=100Mbit")
    figure = float(text.split()[-1])
    assert 30 * 8e-3 / (time.monotonic() - start) < figure <= 0.1 * 1024 / (1024 + 58) * 1.01
    assert figure > 0.07


@pytest.mark.timeout(400)
def test_mpi_runs_on_four_nodes_that_lose_packets():
    source = "/src/tools/tests/guest/collectives.c"
    subprocess.run(["mpicc", "-o", "collectives", source], check=True)
    script = f"""
        mpirun --hostfile /run/rxe-run/hosts --prtemca plm_ssh_agent {RSH} \\
            --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \\
            -x UCX_TLS=rc_verbs,ud_verbs,self ./collectives
        for node in $(</run/rxe-run/hosts); do {RSH} $node cat {COUNTERS}/out_of_sequence; done"""
    text = bash(script, "--nodes=4", "--loss=1%")
    assert text.count("verified") == 4
    assert all(int(count) > 0 for count in text.split()[-4:])
