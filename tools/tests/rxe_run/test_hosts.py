# SPDX-License-Identifier: GPL-2.0
"""rxe-run on machines that have little and allow little."""

import os
import subprocess
from pathlib import Path

import pytest
from running import PREFIX, RETRY, complaint

from harness import seccomp

#: rping and the pingpongs check their data. Each server must succeed too.
PROGRAMS = """
both() { "$@" >/tmp/server & retry "$@" node1; wait $!; cat /tmp/server; }
for address in node1 node1-ip6; do
    rping -s -a $address -C 20 -S 65000 -V &
    retry rping -c -a $address -C 20 -S 65000 -V -v >/tmp/pings
    wait $!
    tail -n1 /tmp/pings | cut -c -25
done
for gid in 1 2; do
    both ibv_rc_pingpong -g $gid --chk -n 20 -s 1000000
    for kind in uc ud srq; do both ibv_${kind}_pingpong -g $gid --chk -n 20 -s 1024; done
done
"""


def run_in(release, *arguments, denied=(), noexec=False, without=(), more=()):
    """Runs rxe-run in a plain root, with no capabilities."""
    root = Path("/run/roots", release)
    line = ["bwrap", "--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]
    for entry in root.iterdir():
        if entry.name not in without:
            place = f"/{entry.name}"
            link = entry.is_symlink()
            line += ["--symlink", entry.readlink(), place] if link else ["--ro-bind", entry, place]
    line += ["--bind", "/proc", "/proc", "--dev", "/dev", "--ro-bind", PREFIX, "/opt"]
    line += ["--tmpfs", "/tmp", "--chdir", "/", *more]
    if noexec:
        line += ["--bind", "/mnt", "/dev/shm", "--bind", "/mnt", "/tmp"]
        script = 'mount -t tmpfs -o noexec none /mnt; exec "$@"'
        line = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", *line]
    with os.fdopen(os.memfd_create("filter"), "wb", buffering=0) as program:
        program.write(seccomp.denying(*denied))
        program.seek(0)
        line += ["--remount-ro", "/", "--seccomp", str(program.fileno())]
        return subprocess.run(
            [*line, "/opt/bin/rxe-run", *arguments],
            pass_fds=[program.fileno()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )


def assert_programs_pass(release, **limits):
    done = run_in(release, "bash", "-ec", RETRY + PROGRAMS, **limits)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(b"rdma-ping-19") == 2
    # From both ends, as it is the server that checks the data.
    assert done.stdout.count(b"20 iters in") == 2 * 8
    assert b"invalid data" not in done.stdout
    assert b"rxe-run" not in done.stderr


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_rdma_cores_programs_pass_on_a_plain_debian(release):
    assert not list(Path("/run/roots", release).glob("usr/*bin/ip"))
    assert_programs_pass(release)


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_they_pass_without_ptrace_or_an_executable_temporary_folder(release):
    assert_programs_pass(release, denied=["ptrace", "personality"], noexec=True)


def test_they_pass_without_seccomp():
    assert_programs_pass("trixie", denied=["seccomp"])


def test_they_pass_on_a_root_that_lacks_the_usual_folders():
    drivers = "/etc/libibverbs.d"
    more = ["--ro-bind", f"/run/roots/trixie{drivers}", drivers]
    assert_programs_pass("trixie", without=["etc", "run", "sys"], more=more)


@pytest.mark.parametrize(
    ("denied", "options", "advice"),
    [
        (["seccomp", "ptrace"], [], "allow seccomp(2)"),
        (["seccomp"], ["--cpus=2"], "leave out --cpus"),
        (["memfd_create"], [], "allow memfd_create(2)"),
    ],
)
def test_it_says_what_to_allow(denied, options, advice):
    assert advice in complaint(run_in("trixie", *options, "true", denied=denied, noexec=True))


def test_it_says_what_to_install():
    more = ["--tmpfs", "/usr/lib/x86_64-linux-gnu/libibverbs"]
    assert "install ibverbs-providers" in complaint(run_in("trixie", "true", more=more), 0)


@pytest.mark.parametrize("folder", ["/", "/dev/shm"])
def test_dev_shm_is_the_hosts_only_if_the_command_starts_there(folder):
    more = ["--bind", Path.cwd(), "/dev/shm", "--chdir", folder]
    assert run_in("trixie", "touch", "/dev/shm/made", more=more).returncode == 0
    assert Path("made").exists() == (folder != "/")
