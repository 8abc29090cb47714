# SPDX-License-Identifier: GPL-2.0
"""tools/check-nic.sh, with the C driver in the place of the NIC."""

import pytest

from harness.lab.process import ProgramError
from harness.lab.programs import on_tcp, serve

SCRIPT = "/src/tools/check-nic.sh"

pytestmark = [pytest.mark.guest(peer="c"), pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def check(two_guests):
    a, b = two_guests
    shell = ["socat", "-t", 600, f"TCP-LISTEN:2222,bind={b.ipv4},reuseaddr,fork", "EXEC:bash"]
    ssh = ["sh", "-c", f"exec socat -t 600 - TCP:{b.ipv4}:2222"]
    with serve(b, shell, on_tcp(2222)):
        yield lambda ours=a.ipv4, nic=b.ipv4: a.run(SCRIPT, ours, nic, *ssh, timeout=560)


@pytest.mark.quick
def test_all_checks_pass_in_both_roles(check):
    report = check()
    assert report.endswith("22 passed, 0 failed\n")
    assert "OURS  192.0.2.1: rxea, firmware 1." in report
    assert "NIC   192.0.2.2: rxeb" in report
    assert report.count("  rcvd_pkts ") == 2


@pytest.mark.long
def test_a_failure_is_reported_with_its_output(two_guests, check):
    """The NIC's buffer is too small for our READs, while its own READs fit ours."""
    _, b = two_guests
    broken = "/usr/local/bin/ib_read_bw"
    b.shell(f"printf '#!/bin/sh\\nexec /usr/bin/ib_read_bw \"$@\" -s 8\\n' >{broken}")
    b.run("chmod", "+x", broken)
    try:
        with pytest.raises(ProgramError, match=r"(?s)READs +ok +FAILED.*server: .*21 passed"):
            check()
    finally:
        b.run("rm", broken)


@pytest.mark.parametrize(
    ("nic", "cause"),
    [("192.0.2.77", "no RoCEv2 device has the address"), ("node2", "is not an IPv4 address")],
)
def test_a_wrong_address_is_named(check, nic, cause):
    with pytest.raises(ProgramError, match=cause):
        check(nic=nic)
