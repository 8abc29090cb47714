# SPDX-License-Identifier: GPL-2.0
"""Fails a test that is skipped, or during which the kernel reports a fault, and adds evidence."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import pytest

from harness import faults
from harness.lab.kernel_log import KernelLog

_LOG = pytest.StashKey[KernelLog]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Watches the kernel log from a test's first fixture to the end of its last."""
    with KernelLog() as item.stash[_LOG]:
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Has the last word on each phase of a test."""
    report = yield
    if report.skipped:
        _fail(report, f"A skip counts as a failure: {report.longrepr}")
    if report.when == "call" and report.failed:
        # A failed test may leave a device that is being removed.
        with suppress(OSError):
            item.add_report_section("call", "counters", _counters())
    if report.when == "teardown":
        log = "\n".join(item.stash[_LOG].read())
        report.sections.append(("Kernel log", log))
        if fault := faults.find(log):
            _fail(report, f"{report.longreprtext}\nThe kernel reported a fault:\n{fault}".strip())
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """A whole file cannot be skipped either."""
    report = yield
    if report.skipped:
        _fail(report, f"A skip counts as a failure: {report.longrepr}")
    return report


def _fail(report: pytest.TestReport | pytest.CollectReport, reason: str) -> None:
    report.outcome = "failed"
    report.longrepr = reason


def _counters() -> str:
    """A line for each device of this guest, with those of its counters that are not zero."""
    lines = []
    for device in sorted(Path("/sys/class/infiniband").glob("*")):
        files = sorted(device.glob("ports/1/hw_counters/*"))
        values = {file.name: int(file.read_text()) for file in files if file.name != "lifespan"}
        counted = (f"{name} {value}" for name, value in values.items() if value)
        lines.append(f"{device.name}: {', '.join(counted)}")
    return "\n".join(lines)
