# SPDX-License-Identifier: GPL-2.0
"""The cargo workspace's tests: the protocol core and its simulator."""

import re
from collections.abc import Iterator

from harness import workspace
from harness.suites.capture import capture
from harness.suites.result import Result

_VERDICT = re.compile(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED)$", re.MULTILINE)


def run(text: str, folder: str = "tools", *options: str) -> Iterator[Result]:
    """Runs the tests whose names contain `text`, in the workspace in `folder`."""
    options += ("--locked", "--workspace", "--no-fail-fast")
    test = workspace.cargo(folder, "test", *options, "--", "--", text)
    succeeded, output = capture(test)
    results = [
        Result(name, None if verdict == "ok" else _report(name, output))
        for name, verdict in _VERDICT.findall(output)
    ]
    yield from results
    if not succeeded and all(result.failure is None for result in results):
        yield Result("run", output[-8000:])


def _report(name: str, output: str) -> str:
    section = rf"^---- {re.escape(name)} stdout ----\n(.*?)^(?:---- |failures:)"
    found = re.search(section, output, re.MULTILINE | re.DOTALL)
    return found[1].strip() if found else "The test failed without output"
