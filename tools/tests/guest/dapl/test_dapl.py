# SPDX-License-Identifier: GPL-2.0
"""uDAPL's own test programs, and the limits that it reports."""

from pathlib import Path

import pytest

from harness.lab.programs import exchange, on_cm, on_tcp, serve

pytestmark = pytest.mark.guest(memory=3072)

DAPL = Path("/run/job/dapl/usr")
LIBRARIES = DAPL / "lib/x86_64-linux-gnu"
#: A server tells its client the name to open, so both ends call theirs the same.
PROVIDER = "cma"
#: Where dtest and dtestx exchange their addresses.
ON_PORT = on_tcp(15828)


def command(node, program, *options):
    registry = Path(f"/tmp/dat-{node.netdev}.conf")
    registry.write_text(
        f'{PROVIDER} u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "{node.netdev} 0" ""\n'
    )
    settings = f"DAT_OVERRIDE={registry}", f"LD_LIBRARY_PATH={LIBRARIES}"
    return ["env", *settings, DAPL / "bin" / program, *options]


def run(pair, program, listening, *options):
    server, client = pair
    options = ["-P", PROVIDER, *options]
    return exchange(
        (server, command(server, program, *options)),
        (client, command(client, program, *options, "-h", server.ipv4)),
        listening,
    )


@pytest.mark.parametrize("options", ["-b 65536 -B 20", "-W -D -b 4096 -B 20"])
def test_dtest(pair, options):
    for output in run(pair, "dtest", ON_PORT, *options.split()):
        assert "Test Complete. PASSED" in output


def test_dtestx(pair):
    output = run(pair, "dtestx", ON_PORT).client
    for part in ("RDMA_WRITE_WITH_IMMEDIATE_DATA", "CMP_SWAP", "FETCH_ADD"):
        assert f"{part} test - PASSED" in output


def test_dtestsrq(pair):
    for output in run(pair, "dtestsrq", on_cm, "-c", 4, "-B", 10):
        assert "Test Complete" in output
        assert "rror" not in output


def test_dapltest(pair):
    server, client = pair
    common = ["-D", PROVIDER, "-s", server.ipv4]
    transfers = (
        "client SR 256 3 server RW 4096 2 server SR 256 client RR 4096 2 client SR 64 server SR 64"
    )
    with serve(server, command(server, "dapltest", "-T", "S", "-D", PROVIDER), on_cm) as serving:
        for options, verdict in (
            (f"-T T -i 20 -t 2 -w 2 -V {transfers}", "Total WQE"),
            ("-T P -i 50 RW 65536 2", "Bandwidth"),
            ("-T P -i 50 RR 65536 2", "Bandwidth"),
        ):
            kind, rest = options.split()[:2], options.split()[2:]
            output = client.run(*command(client, "dapltest", *kind, *common, *rest))
            assert verdict in output
            assert "rror" not in output
        client.run(*command(client, "dapltest", "-T", "Q", *common))
        assert "rror" not in serving.wait()


def test_the_limits_are_those_of_the_verbs_and_can_be_used(single):
    source, libraries = Path(__file__).with_name("limits.c"), ["-ldat2", "-libverbs"]
    single.run("cc", f"-I{DAPL}/include", source, "-o", "/tmp/limits", f"-L{LIBRARIES}", *libraries)
    output = single.run(*command(single, "/tmp/limits", PROVIDER, single.device), timeout=100)
    limits = [line.split() for line in output.splitlines() if line.startswith("max_")]
    assert len(limits) == 14
    assert [name for name, dat, verbs in limits if not 0 < int(dat) == int(verbs)] == []
