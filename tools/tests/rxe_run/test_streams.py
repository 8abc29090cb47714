# SPDX-License-Identifier: GPL-2.0
"""Standard input, output and error, and other descriptors."""

import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from running import RXE_RUN, complaint, output, run, started

DATA = random.Random(1).randbytes(3_000_001)


@pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "binary"])
def test_the_streams_stay_apart_and_unchanged(data):
    done = run("sh", "-c", "tee copy; printf ! >&2; cat copy >/dev/stderr", input=data)
    assert done.returncode == 0
    assert (done.stdout == data, done.stderr == b"!" + data) == (True, True)


def test_outputs_to_one_file_stay_in_order():
    script = "for n in $(seq 300); do echo $n >&$((n % 2 + 1)); done"
    done = run("bash", "-c", script, stderr=subprocess.STDOUT)
    assert done.stdout.split() == [b"%d" % n for n in range(1, 301)]


def test_the_kernels_messages_go_only_to_their_log():
    assert output("--root", "--kernel-log=log", "sh", "-c", "echo '<1>alarm' >/dev/kmsg") == b""
    assert "alarm" in Path("log").read_text()


@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
def test_a_full_pipe_holds_the_command_back_and_loses_nothing(blocking):
    Path("data").write_bytes(DATA)
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    script = "echo ready >&2; cat data; touch ended"
    with (
        subprocess.Popen([RXE_RUN, "sh", "-c", script], stdout=writer, stderr=-1) as process,
        os.fdopen(reader, "rb") as pipe,
    ):
        os.close(writer)
        process.stderr.readline()
        time.sleep(1)
        assert not Path("ended").exists()
        assert (pipe.read() == DATA, process.wait()) == (True, 0)


def test_output_waits_for_a_slow_reader_after_the_command_has_ended():
    with started("sh", "-c", "echo ready; sleep 100 & head -c 120000 /dev/zero") as process:
        time.sleep(3)
        assert (len(process.stdout.read()), process.wait()) == (120000, 0)


def test_a_reader_that_goes_away_gives_the_command_sigpipe():
    with started("yes", "ready") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, b"")


def test_output_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("wb") as full:
        assert "No space left" in complaint(run("echo", "lost", stdout=full))


@pytest.mark.parametrize("kind", ["file", "pipe", "socket"])
def test_input_that_the_command_does_not_read_is_left(kind):
    data = DATA[:20_000]
    if kind == "file":
        Path("input").write_bytes(data)
        reader = os.open("input", os.O_RDONLY)
    else:
        reader, writer = os.pipe() if kind == "pipe" else (s.detach() for s in socket.socketpair())
        os.write(writer, data)
        os.close(writer)
    assert output("true", stdin=reader) == b""
    assert output("dd", "bs=1", "count=5000", "status=none", stdin=reader) == data[:5000]
    with os.fdopen(reader, "rb") as rest:
        assert rest.read() == data[5000:]


def test_it_does_not_wait_for_input_that_the_command_does_not_want():
    with started("echo", "ready", stdin=subprocess.PIPE) as process:
        assert process.wait() == 0


def test_other_descriptors_are_passed_on():
    script = '"$0" sh -c \'cat "$0" >&7; ls /proc/self/fd\' <(echo text) 7>seven'
    listed = subprocess.check_output(["bash", "-c", script, RXE_RUN])
    assert Path("seven").read_text() == "text\n"
    assert sorted(map(int, listed.split())) == [0, 1, 2, 3, 7, 63]


def test_a_process_that_outlives_the_command_may_finish_its_output_but_not_write_for_ever():
    script = "(sleep 0.05; echo late) & yes >&2 &"
    assert run("sh", "-c", script, stderr=subprocess.DEVNULL).stdout == b"late\n"
