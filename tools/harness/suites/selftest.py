# SPDX-License-Identifier: GPL-2.0
"""Shows that each way in which a guest test can go wrong fails that test, and for that reason."""

from collections.abc import Iterator

from harness.driver import Driver
from harness.suites import guests
from harness.suites.result import Result

_SPECIMENS = "specimens.py"
_EXPECTED = {
    "test_assertion": "AssertionError",
    "test_skip": "A skip counts as a failure",
    "test_warning": "The kernel reported a fault",
    "test_wrong_driver": "is the c driver, not the rust one",
    "test_time_out": "Timeout",
    "test_hang": "The guest hung",
    "test_panic": "Kernel panic",
    "test_peer_warning": "The peer's kernel reported a fault",
}


def run(text: str) -> Iterator[Result]:
    """Runs the specimens whose names contain `text`."""
    if not any(text in f"{_SPECIMENS}::{name}" for name in _EXPECTED):
        return
    for result in guests.run(text, Driver.C, _SPECIMENS):
        expected = _EXPECTED.get(result.name.partition("::")[2])
        if expected and expected in (result.failure or ""):
            yield Result(result.name, None, result.seconds)
        else:
            yield Result(result.name, f"Expected {expected!r}, got: {result.failure or 'a pass'}")
