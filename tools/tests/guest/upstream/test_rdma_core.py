# SPDX-License-Identifier: GPL-2.0
"""rdma-core's own suite. The tests that it skips need what the rxe provider lacks."""

import os
from pathlib import Path

import pytest

from upstream import rdma_core

#: A test that is listed here must pass. Any other may skip, but not fail.
PASSING = Path(__file__).with_name("rdma_core_passing.txt")
#: User-Mode Linux has none.
NEED_HUGE_PAGES = {
    "odp.OdpTestCase.test_odp_rc_huge_traffic",
    "odp.OdpTestCase.test_odp_rc_huge_user_addr_traffic",
}


@pytest.mark.timeout(600)
def test_no_test_fails_and_none_stops_passing(single):
    tests = rdma_core.load("--dev", single.device, "--gid", str(single.gid_index()))
    expected = {line for line in PASSING.read_text().splitlines() if not line.startswith("#")}
    if os.uname().release.endswith("-rxe-run"):
        expected -= NEED_HUGE_PAGES
        tests = {name: test for name, test in tests.items() if name not in NEED_HUGE_PAGES}
    else:
        Path("/proc/sys/vm/nr_hugepages").write_text("16")
    outcomes = {name: rdma_core.run(test) for name, test in tests.items()}

    assert expected <= outcomes.keys()
    wrong = [
        f"{name}: {outcome}: {reason}"
        for name, (outcome, reason) in outcomes.items()
        if outcome == "fail" or (outcome == "skip" and name in expected)
    ]
    assert not wrong, "\n".join(wrong)
