# SPDX-License-Identifier: GPL-2.0
"""A cgroup for the test's own process."""

import os
from contextlib import contextmanager
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")


@contextmanager
def own_cgroup():
    """Moves this process to a new cgroup with both controllers, and yields its folder."""
    origin = _ROOT / Path("/proc/self/cgroup").read_text().strip().partition("::/")[2]
    group = _ROOT / "test"
    (_ROOT / "cgroup.subtree_control").write_text("+memory +rdma")
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(os.getpid()))
        yield group
    finally:
        (origin / "cgroup.procs").write_text(str(os.getpid()))
        group.rmdir()


def charged(group):
    """The memory that a cgroup pays for, in bytes."""
    return int((group / "memory.current").read_text())
