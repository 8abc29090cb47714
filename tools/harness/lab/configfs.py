# SPDX-License-Identifier: GPL-2.0
"""Sets up the kernel's storage targets, which take their settings as files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import NamedTuple

from harness.lab.node import Host
from harness.lab.waiting import wait_for

ROOT = PurePath("/sys/kernel/config")


class Step(NamedTuple):
    """Two shell commands."""

    do: str
    undo: str = ":"


def folder(path: PurePath) -> Step:
    """Creates an object."""
    return Step(f"mkdir {path}", f"rmdir {path}")


def link(path: PurePath, target: PurePath) -> Step:
    """Ties two objects together."""
    return Step(f"ln -s {target} {path}", f"rm {path}")


def setting(path: PurePath | str, value: object, restored: object = None) -> Step:
    """Sets an attribute, and afterwards sets it to `restored`, if that is given."""
    undo = ":" if restored is None else f"echo {restored} >{path}"
    return Step(f"echo {value} >{path}", undo)


def backing_file(path: str, size: int) -> Step:
    """Creates the file that holds a disk."""
    return Step(f"truncate --size={size} {path}", f"rm {path}")


@contextmanager
def configured(host: Host, modules: str, *steps: Step) -> Iterator[None]:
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


def wait_for_disk(host: Host, pattern: str) -> str:
    """The block device that is named like the sysfs folder that matches `pattern`."""
    script = f'for f in {pattern}; do [ ! -b "/dev/${{f##*/}}" ] || echo "/dev/${{f##*/}}"; done'
    [disk] = wait_for(lambda: host.shell(script).split(), f"a disk at {pattern}", 60)
    return disk
