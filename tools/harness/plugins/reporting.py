# SPDX-License-Identifier: GPL-2.0
"""Tells the host which tests exist and how they end. `harness.suites.guests` is the other side."""

import json
from pathlib import Path

import pytest

from harness.lab.waiting import SLOWNESS

_SECTION_LINES = 80


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds the options that name the files shared with the host."""
    parser.addoption("--collection", type=Path, help="describe the collected tests in this file")
    parser.addoption("--selection", type=Path, help="run the tests that this file lists, in order")
    parser.addoption("--results", type=Path, help="append a line for each test to this file")


def pytest_configure(config: pytest.Config) -> None:
    """Starts the writers that the options ask for."""
    if path := config.getoption("collection"):
        config.pluginmanager.register(_CollectionWriter(path))
    if path := config.getoption("results"):
        config.pluginmanager.register(_ResultWriter(path))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keeps the tests that the host selected; without a host, those that any guest can run."""
    if path := config.getoption("selection"):
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[name] for name in json.loads(path.read_text())]
    elif not config.getoption("collection"):
        config.hook.pytest_deselected(items=[item for item in items if _is_special(item)])
        items[:] = [item for item in items if not _is_special(item)]
    if SLOWNESS != 1:
        for item in items:
            item.add_marker(pytest.mark.timeout(_timeout(item) * SLOWNESS), append=False)


def _guest(item: pytest.Item) -> dict[str, object]:
    marker = item.get_closest_marker("guest")
    return dict(marker.kwargs) if marker else {}


def _is_special(item: pytest.Item) -> bool:
    needs = {"driver", "peer", "nodes", "pmem"} & _guest(item).keys()
    return bool(needs or item.get_closest_marker("debug") or item.path.parent.name == "consumer")


def _timeout(item: pytest.Item) -> float:
    marker = item.get_closest_marker("timeout")
    return float(marker.args[0] if marker else item.config.getini("timeout"))


class _CollectionWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._errors: dict[str, str] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors[report.nodeid] = report.longreprtext

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tests = [
            {
                "name": item.nodeid,
                "guest": _guest(item),
                "timeout": _timeout(item),
                "long": item.get_closest_marker("long") is not None,
                "quick": item.get_closest_marker("quick") is not None,
                "debug": item.get_closest_marker("debug") is not None,
            }
            for item in session.items
        ]
        self._path.write_text(json.dumps({"tests": tests, "errors": self._errors}))


class _ResultWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._phases: list[pytest.TestReport] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._phases.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        phases, self._phases = self._phases, []
        failure = [phase.longreprtext for phase in phases if not phase.passed]
        if failure:
            # The last phase carries the captured output of them all.
            for title, text in phases[-1].sections:
                if text:
                    failure += [f"--- {title}", *text.splitlines()[-_SECTION_LINES:]]
        result = {
            "name": nodeid,
            "failure": "\n".join(failure) if failure else None,
            "seconds": sum(phase.duration for phase in phases),
            "figures": ", ".join(f"{name}: {value}" for name, value in phases[-1].user_properties),
        }
        with self._path.open("a") as file:
            file.write(json.dumps(result) + "\n")
