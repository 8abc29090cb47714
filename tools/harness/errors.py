# SPDX-License-Identifier: GPL-2.0
"""The failure that is reported to the user without a traceback."""


class HarnessError(Exception):
    """A step failed, and the message says which and why."""
