# SPDX-License-Identifier: GPL-2.0
"""Recognises the kernel's reports of its own faults."""

import re

_REPORT = re.compile(
    r"WARNING:|BUG:|kernel BUG at|Oops|Kernel panic|Call Trace:|UBSAN:|CFI failure"
    r"|detected (expedited )?stall|blocked for more than|unregister_netdevice: waiting"
)
_REPORT_LINES = 60


def find(log: str) -> str | None:
    """The beginning of the first fault report in a kernel log, if there is one."""
    lines = log.splitlines()
    for number, line in enumerate(lines):
        if _REPORT.search(line):
            return "\n".join(lines[number : number + _REPORT_LINES])
    return None
