# SPDX-License-Identifier: GPL-2.0
"""However a run ends, it says why and leaves nothing. conftest.py checks the second."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from running import RXE_RUN, complaint, descendants, kernels, output, run, started

from harness.lab.waiting import wait_for

#: Leaves a process on each node, and waits.
BUSY = "/run/rxe-run/rsh node2 'sleep 100 >/dev/null 2>&1 &'; sleep 100 & echo ready; wait"


def ending(process):
    return subprocess.CompletedProcess([], process.wait(20), stderr=process.stderr.read())


def test_a_command_that_ends_in_time_keeps_its_status():
    assert run("--timeout=1m", "sh", "-c", "exit 7").returncode == 7


def test_a_time_out_first_asks_the_command_to_end():
    done = run("--timeout=1s", "sh", "-c", "trap 'echo asked; exit' TERM; sleep 100 & wait")
    assert (complaint(done, 124), done.stdout) == ("rxe-run: timed out after 1s", b"asked\n")


def test_a_time_out_ends_a_command_that_ignores_it():
    assert run("--timeout=0.5", "sh", "-c", "trap '' TERM; sleep 1000").returncode == 124


def test_a_time_out_holds_while_nobody_reads_either_output():
    with started("--timeout=1", "sh", "-c", "echo ready; yes >&2 & yes") as process:
        assert process.wait(20) == 124


def test_a_time_out_holds_while_the_kernel_is_stuck():
    with started("--timeout=2", "sh", "-c", "echo ready; sleep 100") as process:
        os.kill(*kernels(process), signal.SIGSTOP)
        assert "timed out" in complaint(ending(process), 124)


def test_a_time_out_holds_while_the_command_is_stuck_in_a_file_system():
    script = """
        truncate -s 8M image; mkfs.ext4 -q image; mount image /mnt; fsfreeze --freeze /mnt
        echo ready; touch /mnt/file"""
    with started("--root", "--timeout=3", "sh", "-ec", script) as process:
        assert "timed out" in complaint(ending(process), 124)


def test_a_signal_ends_it_while_nobody_reads_its_output():
    with started("yes", "ready") as process:
        time.sleep(0.5)
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM


def test_a_signal_ends_it_while_the_nodes_start():
    with subprocess.Popen([RXE_RUN, "--nodes=4", "sleep", "100"]) as process:
        wait_for(lambda: kernels(process), "the first node")
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM


def test_kill_9_of_rxe_run_takes_all_nodes_and_their_processes():
    with started("--nodes=2", "sh", "-c", BUSY) as process:
        assert len(descendants()) > 6
        process.kill()
        assert process.stdout.read() == b""


def test_a_node_that_is_killed_is_named():
    with started("--nodes=2", "sh", "-c", BUSY) as process:
        os.kill(kernels(process)[1], signal.SIGKILL)
        assert "node2 has ended: it was killed" in complaint(ending(process))


def test_a_panic_is_quoted():
    done = run("--root", "sh", "-c", "kill -9 $PPID; sleep 100")
    assert "Kernel panic" in complaint(done)


def test_all_its_processes_are_gone_when_it_ends():
    output("--nodes=2", "sh", "-c", BUSY.removesuffix("; wait"))
    assert not descendants()


def test_the_least_memory_is_enough_for_a_small_program():
    assert b"rxe0" in output("--memory=64M", "ibv_devinfo")


@pytest.mark.parametrize(
    "script", ["exec tail /dev/zero", "exec dd if=/dev/zero of=/dev/null bs=200M count=1"]
)
def test_too_little_memory_is_named(script):
    done = run("--memory=128M", "sh", "-c", script)
    assert done.returncode != 0
    assert b"memory" in done.stderr.splitlines()[-1]
    assert done.returncode != -signal.SIGKILL or "--memory" in complaint(done, -signal.SIGKILL)


@pytest.mark.parametrize("limit", ["-v", "-f"])
def test_a_limit_that_leaves_no_room_for_the_memory_is_named(limit):
    line = ["bash", "-c", f'ulimit {limit} 1500000; exec "$0" true', RXE_RUN]
    assert f"ulimit {limit}" in complaint(subprocess.run(line, capture_output=True, check=False))


def test_several_run_at_once():
    script = "touch $0; until [ $(ls | wc -l) = 6 ]; do sleep 0.1; done; echo $0"
    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(lambda n: output("sh", "-c", script, str(n)), range(6))
    assert [int(each) for each in outputs] == list(range(6))
