# SPDX-License-Identifier: GPL-2.0
"""Loads the test suite in Debian's rdma-core package, and runs each test in its own process."""

import gzip
import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
import types
import unittest
from pathlib import Path

_PACKAGED = Path("/usr/share/doc/rdma-core/tests")
_VENDORS = ("test_mlx5", "test_efa", "test_cuda")
# Lasts as long as the process, since tracebacks quote the sources.
_UNPACKED = tempfile.TemporaryDirectory()


def load(*arguments):
    """The vendor-neutral tests by name, set up with the suite's command-line `arguments`."""
    folder = Path(_UNPACKED.name)
    for file in _PACKAGED.glob("*.py*"):
        if not file.name.startswith(_VENDORS):
            data = file.read_bytes()
            plain = gzip.decompress(data) if file.suffix == ".gz" else data
            (folder / file.name.removesuffix(".gz")).write_bytes(plain)

    sys.path.append(str(folder))
    sys.modules["tests"] = package = types.ModuleType("tests")
    package.__path__ = [str(folder)]
    own_arguments, sys.argv = sys.argv, ["rdma-core", *arguments]
    importlib.import_module("args_parser").parser.parse_args()
    sys.argv = own_arguments

    files = sorted(folder.glob("test_*.py"))
    modules = (importlib.import_module(f"tests.{file.stem}") for file in files)
    suites = map(unittest.defaultTestLoader.loadTestsFromModule, modules)
    tests = (test for suite in suites for case in suite for test in case)
    return {test.id().removeprefix("tests.test_"): test for test in tests}


def run(test):
    """The outcome, "pass", "skip" or "fail", and the reason for it.

    The tests leave objects and library state behind, and crash Python when they share a process.
    """
    with tempfile.TemporaryFile("w+") as report:
        child = os.fork()
        if child == 0:
            try:
                os.setpgid(0, 0)
                json.dump(_outcome(test), report)
                report.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        try:
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        finally:
            # Some tests start processes of their own.
            os.killpg(child, signal.SIGKILL)
            _, status = os.waitpid(child, 0)
        report.seek(0)
        if text := report.read():
            return json.loads(text)
    return "fail", f"The process ended with status {os.waitstatus_to_exitcode(status)}"


def _outcome(test):
    result = unittest.TestResult()
    test.run(result)
    if not result.wasSuccessful():
        return "fail", "\n".join(trace for _, trace in result.errors + result.failures)
    if result.skipped:
        return "skip", result.skipped[0][1]
    return "pass", ""
