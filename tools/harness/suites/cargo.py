# SPDX-License-Identifier: GPL-2.0
"""The cargo workspace's tests: the protocol core and its simulator."""

import re
from collections.abc import Callable, Iterator

from harness import sandbox, setup
from harness.suites.capture import capture
from harness.suites.result import Result

_VERDICT = re.compile(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED)$", re.MULTILINE)


def command(*arguments: str) -> list[str]:
    """The command that runs cargo on the workspace."""
    setup.PACKAGES.ensure()
    # Cargo looks for its configuration from the working folder upward.
    return sandbox.command(["env", "--chdir=tools", "cargo", *arguments], network=True)


def run(text: str, cargo: Callable[..., list[str]] = command) -> Iterator[Result]:
    """Runs the tests whose names contain `text`, in the workspace that `cargo` works on."""
    test = cargo("test", "--locked", "--workspace", "--no-fail-fast", "--", "--", text)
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
