# SPDX-License-Identifier: GPL-2.0
"""Has the host stop this guest for a moment. `Guest.grant_stall` is the other side."""

from pathlib import Path

from harness.lab.waiting import wait_for

_REQUEST = Path("/run/job/stall")


def stall(seconds: float) -> None:
    """Returns once the whole guest has stood still for so long, as it does on a busy host."""
    draft = _REQUEST.with_suffix(".new")
    draft.write_text(str(seconds))
    draft.rename(_REQUEST)
    wait_for(lambda: not _REQUEST.exists(), "the host to stall this guest")
