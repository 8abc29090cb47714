# SPDX-License-Identifier: GPL-2.0
"""The command is what it would be under `env`."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from running import bash, complaint, is_stopped, output, run, started

from harness.lab.waiting import wait_for

AWKWARD = [b"", b" ", b"a  b", b"'", b'"', b"a\nb", b"$HOME `id` *", b"\\", b"--nodes", b"\xff\xfe"]
#: The C library keeps the two after SIGSYS for itself.
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


@pytest.mark.parametrize("status", [0, 1, 124, 125, 255])
def test_the_exit_status_is_the_commands(status):
    done = run("--", "sh", "-c", f"exit {status}")
    assert (done.returncode, done.stdout, done.stderr) == (status, b"", b"")


@pytest.mark.parametrize("name", ["KILL", "SEGV", "PIPE", "RTMIN"])
def test_it_dies_of_the_signal_that_kills_the_command(name):
    done = run("bash", "-c", f"kill -{name} $$")
    assert (done.returncode, done.stderr) == (-signal.Signals[f"SIG{name}"], b"")


def test_each_signal_reaches_the_command_once():
    program = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while True:
    print(signal.sigwaitinfo(signal.valid_signals()).si_signo, flush=True)
"""
    with started("python3", "-c", program) as process:
        for number in [*CATCHABLE, signal.SIGHUP]:
            process.send_signal(number)
            assert int(process.stdout.readline()) == number


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1"])
def test_a_signal_that_is_not_caught_ends_both(name):
    number = signal.Signals[f"SIG{name}"]
    with started("sh", "-c", "echo ready; exec sleep 100") as process:
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (-number, b"")


def test_a_job_stops_and_continues():
    script = "echo ready; read -r word; echo $word"
    with started("sh", "-c", script, stdin=subprocess.PIPE, process_group=0) as process:
        process.send_signal(signal.SIGTSTP)
        wait_for(lambda: is_stopped(process.pid), "rxe-run to stop")
        process.send_signal(signal.SIGCONT)
        assert process.communicate(b"on\n") == (b"on\n", b"")
        assert process.returncode == 0


def test_arguments_are_unchanged():
    arguments = [*AWKWARD, b"--", b"x" * 100_000]
    assert output("printf", r"%s\0", *arguments).split(b"\0")[:-1] == arguments


def test_the_folder_is_unchanged():
    folder = Path.cwd() / os.fsdecode(b"".join(AWKWARD))
    folder.mkdir()
    assert output("pwd", "-P", cwd=folder) == bytes(folder) + b"\n"


@pytest.mark.parametrize("count", [0, 12])
def test_the_environment_is_unchanged_however_large(count):
    environment = {b"V%d" % -n: b"".join(AWKWARD) + b"v" * 120_000 for n in range(count)}
    expected = b"".join(b"%s=%s\0" % pair for pair in environment.items())
    assert output("/usr/bin/env", "-0", env=environment) == expected


def test_the_user_the_limits_and_the_signal_settings_are_unchanged():
    def prepare():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    pattern = r"^(Umask|Uid|Gid|Groups|SigBlk|SigIgn|CapEff|Max [^l])"
    command = ["grep", "-hE", pattern, "/proc/self/status", "/proc/self/limits"]
    expected = subprocess.check_output(command, preexec_fn=prepare)
    assert output(*command, preexec_fn=prepare) == expected


@pytest.mark.parametrize("options", [[], ["--root"]], ids=["user", "root"])
def test_files_that_it_writes_are_the_callers(options):
    bash("umask 0; mkdir folder; echo text >folder/file; ln -s file folder/link", *options)
    assert Path("folder/link").read_text() == "text\n"
    status = Path("folder/file").stat()
    assert (status.st_uid, status.st_gid, status.st_mode) == (os.geteuid(), os.getegid(), 0o100666)


def test_what_a_surviving_process_has_written_to_a_mapped_file_is_kept():
    Path("file").write_bytes(bytes(4096))
    program = """
import mmap, os, time
mapped = mmap.mmap(os.open("file", os.O_RDWR), 0)
if os.fork() == 0:
    time.sleep(100)
mapped[:4] = b"kept"
"""
    output("python3", "-c", program)
    assert Path("file").read_bytes().startswith(b"kept")


def test_a_command_that_does_not_exist_is_named():
    assert '"no such\\ncommand"' in complaint(run("no such\ncommand"), 127)


def test_a_command_that_cannot_be_run_is_named():
    Path("text").write_text("true\n")
    assert '"./text": Permission denied' in complaint(run("./text"), 126)


def test_a_script_without_an_interpreter_is_for_sh():
    Path("script").write_text("echo $1\n")
    Path("script").chmod(0o755)
    assert output("./script", "word") == b"word\n"


def test_a_process_may_touch_more_scattered_pages_than_the_host_has_mappings():
    program = """
import mmap
places = range(0, 80_000 * 8192, 8192)
memory = mmap.mmap(-1, places.stop, mmap.MAP_PRIVATE)
for place in places:
    memory[place] = place % 251
print(all(memory[place] == place % 251 for place in places))
"""
    assert output("python3", "-c", program) == b"True\n"


def test_the_quick_way_to_read_the_clock_agrees_with_the_kernel():
    program = """
import ctypes, time
asked, syscall = (ctypes.c_long * 2)(), ctypes.CDLL(None).syscall
for clock in [time.CLOCK_REALTIME, time.CLOCK_MONOTONIC] * 10_000:
    before = time.clock_gettime_ns(clock)
    syscall(228, clock, asked)
    assert before <= asked[0] * 10**9 + asked[1] <= time.clock_gettime_ns(clock)
print(time.time())
"""
    start = time.time()
    assert start - 1 < float(output("python3", "-c", program)) < time.time() + 1
