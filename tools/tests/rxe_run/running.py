# SPDX-License-Identifier: GPL-2.0
"""Ways to run rxe-run."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

#: Where the archive is unpacked. Nothing may mind its name.
PREFIX = Path("/tmp/unpacked 'here', x=1")
RXE_RUN = PREFIX / "bin/rxe-run"
RSH = "/run/rxe-run/rsh"
FAILED = 125

#: For bash: waits until a server listens, through rdma_cm or on the pingpongs' TCP port. A client
#: that comes too early is refused, and this needs no iproute2.
RETRY = 'retry() { for _ in {1..100}; do "$@" && return; sleep 0.1; done; return 1; }\n'


def run(*arguments, **options):
    """Runs rxe-run to its end."""
    defaults = {"stdout": PIPE, "stderr": PIPE} | ({} if "input" in options else {"stdin": DEVNULL})
    return subprocess.run([RXE_RUN, *arguments], **defaults | options, check=False)


def output(*arguments, **options):
    """The output of a run that must succeed and say nothing else."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, b""), done
    return done.stdout


def bash(script, *options):
    """What a script prints on both outputs. Each of its commands must succeed."""
    done = run(*options, "bash", "-ec", RETRY + script, stderr=subprocess.STDOUT)
    text = done.stdout.decode(errors="replace")
    assert done.returncode == 0, text
    return text


def complaint(done, status=FAILED):
    """The one line with which a run has failed."""
    assert done.returncode == status, done.stderr
    line, *more = done.stderr.decode().splitlines()
    assert (line[:9], more) == ("rxe-run: ", []), done.stderr
    return line


@contextmanager
def started(*arguments, **options):
    """rxe-run, once its command has printed `ready`."""
    defaults = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "bufsize": 0}
    with subprocess.Popen([RXE_RUN, *arguments], **defaults | options) as process:
        try:
            line = process.stdout.readline()
            assert line == b"ready\n", line or process.stderr.read()
            yield process
        finally:
            process.kill()


def descendants():
    """The name of each process of this sandbox that began after pytest, by its ID."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        if int(folder.name) > os.getpid():
            with suppress(OSError):
                found[int(folder.name)] = (folder / "comm").read_text().strip()
    return found


def kernels(process):
    """The process IDs of the nodes of a running rxe-run."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [int(child) for child in children.split()]


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()
