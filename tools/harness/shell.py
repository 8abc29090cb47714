# SPDX-License-Identifier: GPL-2.0
"""`make shell`: a guest for a developer, with a terminal or for one command."""

import dataclasses
import os
import shlex
import shutil
import sys

from harness import guest
from harness.errors import HarnessError
from harness.qemu import Machine

#: How long a command may take by default: the longest of the tests takes half of it.
SECONDS = 3600

_WELCOME = """\
The {driver} driver is loaded, and the checkout is /src. Nothing written here is kept.
Try:  rxe-net pair     or:  pytest tools/tests/guest -k rping     Leave with exit."""


def run(machine: Machine, command: str, seconds: int) -> int:
    """Runs `command` in a guest for up to `seconds`, or an interactive shell if it is empty."""
    if machine.share and not machine.share.is_dir():
        raise HarnessError(f"Cannot share {machine.share}: it is not a folder")
    if not command:
        if not sys.stdin.isatty():
            raise HarnessError(
                "There is no terminal: give a command, as in make shell RUN='uname -r'"
            )
        machine = dataclasses.replace(machine, interactive=True)
        command = _login(machine)
    with guest.boot(machine, command) as running:
        return running.finish(None if machine.interactive else seconds)


def _login(machine: Machine) -> str:
    columns, rows = shutil.get_terminal_size()
    lines = (
        ["stty", "cols", str(columns), "rows", str(rows)],
        ["echo", _WELCOME.format(driver=machine.driver)],
        ["env", f"TERM={os.environ.get('TERM', 'vt220')}", "bash", "-i"],
        # The last command typed is no verdict on the session.
        ["true"],
    )
    return "\n".join(map(shlex.join, lines))
