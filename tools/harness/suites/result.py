# SPDX-License-Identifier: GPL-2.0
"""The outcome of one test."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A test passes or fails. There is no skipping."""

    name: str
    #: What went wrong, or None if the test passed.
    failure: str | None
    seconds: float = 0
    #: What the test has counted or measured, for people to read.
    figures: str = ""
