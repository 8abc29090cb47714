# SPDX-License-Identifier: GPL-2.0
"""--inject and --explain."""

import re

import pytest
from running import RSH, bash, complaint, run, started
from test_network import PLACES, count_after_rping

PINGPONG = "ibv_rc_pingpong -g 1 --events"


@PLACES
def test_a_program_works_despite_damaged_packets(nodes, server):
    faults = "--inject", "corrupt=1% delay=1ms", "--inject=reorder=1%,seed=1"
    assert count_after_rping(server, "drop_icrc", nodes, *faults) > 0


@PLACES
def test_an_injected_nak_fails_a_program_and_is_explained(nodes, server):
    script = f"""
        {RSH} {server} {PINGPONG} &>/dev/null &
        until {PINGPONG} {server} 2>&1 | grep 'Failed status'; do sleep 0.1; done"""
    text = bash(script, nodes, "--inject=remote-access=3rd", "--explain")
    assert "Failed status" in text
    node = "node.: " if server == "node2" else ""
    assert re.search(rf"rxe-run: {node}ibv_rc_pingpong\[\d+\] QP \d+: .*was injected", text)


def test_the_failure_that_ends_the_command_is_explained():
    done = run("--explain", "ibv_rc_pingpong", "--rx-depth=100000000")
    assert done.returncode == 1
    assert b"create_cq is refused: the cqe is 100000001, and the device's limit" in done.stderr


def test_a_failure_is_explained_while_the_command_runs():
    script = "ibv_rc_pingpong 2>/dev/null; echo ready; sleep 1000"
    with started("--explain", "--inject=enomem=mr", "sh", "-c", script) as process:
        assert process.stderr.readline().endswith(b"is refused: the fault was injected\n")


def test_a_seed_that_was_drawn_is_printed():
    assert re.fullmatch(
        r"rxe-run: to repeat these faults, add seed=\d+\n", bash(":", "--inject=drop=1%")
    )


@pytest.mark.parametrize(
    ("faults", "cause"),
    [("dorp=1%", "no fault is called"), ("drop=1", "lacks a unit"), ("qp-fatal", "no QP yet")],
)
def test_a_wrong_fault_is_named(faults, cause):
    done = run("--inject", faults, "echo", "ran")
    assert done.stdout == b""
    assert cause in complaint(done)
