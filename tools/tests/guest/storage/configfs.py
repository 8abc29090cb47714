# SPDX-License-Identifier: GPL-2.0
"""Sets up the kernel's storage targets, which take their settings as files."""

from contextlib import contextmanager
from pathlib import PurePath
from typing import NamedTuple

ROOT = PurePath("/sys/kernel/config")


class Step(NamedTuple):
    """Two shell commands."""

    do: str
    undo: str = ":"


def folder(path):
    return Step(f"mkdir {path}", f"rmdir {path}")


def link(path, target):
    return Step(f"ln -s {target} {path}", f"rm {path}")


def setting(path, value, restored=None):
    undo = ":" if restored is None else f"echo {restored} >{path}"
    return Step(f"echo {value} >{path}", undo)


def backing_file(path, size):
    return Step(f"truncate --size={size} {path}", f"rm {path}")


@contextmanager
def configured(host, modules, *steps):
    """Loads `modules` and takes the `steps`; afterwards undoes them, last first."""
    host.shell(
        f"modprobe --all configfs {modules}",
        f"mountpoint -q {ROOT} || mount -t configfs configfs {ROOT}",
        *(step.do for step in steps),
    )
    try:
        yield
    finally:
        host.shell(*(step.undo for step in reversed(steps)))
