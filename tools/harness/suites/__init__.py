# SPDX-License-Identifier: GPL-2.0
"""`make test`: runs the suites and counts their results."""

import textwrap
from collections.abc import Callable, Iterator

from harness.driver import Driver
from harness.errors import HarnessError
from harness.kernels import NATIVE, Kernel
from harness.suites import cargo, diagnoses, guests, lint, rxe_run, selftest
from harness.suites.result import Result

#: Yields the results of its tests whose names contain the given text.
Suite = Callable[[str], Iterator[Result]]


def run(pattern: str, driver: Driver, kernel: Kernel, jobs: int, *, long: bool = False) -> int:
    """Runs the tests that `pattern` selects: `TEXT`, `SUITE` or `SUITE/TEXT`.

    These are either the `long` guest tests or all others. The native kernel runs only guest tests.
    """
    suites: dict[str, Suite] = {
        "lint": lambda text: lint.run(text, kernel),
        "cargo": cargo.run,
        "librxedv": lambda text: cargo.run(text, "librxedv"),
        "guest": lambda text: guests.run(text, driver, long=long, jobs=jobs, kernel=kernel),
        "rxe-run": rxe_run.run,
        "diagnoses": diagnoses.run,
        "harness": selftest.run,
    }
    if long or kernel is NATIVE:
        suites = {"guest": suites["guest"]}
    return report(suites, pattern)


def report(suites: dict[str, Suite], pattern: str) -> int:
    """Runs what `pattern` selects from `suites`, and prints each result and their count."""
    prefix, _, text = pattern.partition("/")
    if prefix in suites:
        suites = {prefix: suites[prefix]}
    else:
        text = pattern

    passed = 0
    failed = []
    for suite_name, suite in suites.items():
        for result in _results(suite, text):
            name = f"{suite_name}/{result.name}"
            time = f" ({result.seconds:.0f} s)" if result.seconds >= 1 else ""
            if result.failure is None:
                passed += 1
                print(f"ok    {name}{time}", flush=True)
            else:
                failed.append(name)
                print(
                    f"FAIL  {name}{time}\n{textwrap.indent(result.failure, '      ')}", flush=True
                )
            if result.figures:
                print(f"      {result.figures}", flush=True)

    if not passed and not failed:
        raise HarnessError(f"No test matches {pattern!r}")
    print()
    for name in failed:
        print(f"FAIL  {name}")
    print(f"{passed} passed, {len(failed)} failed")
    return 1 if failed else 0


def _results(suite: Suite, text: str) -> Iterator[Result]:
    try:
        yield from suite(text)
    except HarnessError as error:
        yield Result("set-up", str(error))
