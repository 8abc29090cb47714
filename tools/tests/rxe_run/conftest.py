# SPDX-License-Identifier: GPL-2.0
"""Unpacks rxe-run, and checks after each test that it has left nothing behind."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from running import PREFIX, descendants

from harness.lab.waiting import wait_for

pytest_plugins = ["harness.plugins.reporting"]


@pytest.fixture(scope="session", autouse=True)
def unpacked():
    assert os.geteuid() != 0
    PREFIX.mkdir()
    subprocess.run(["tar", "-xf", "/run/job/rxe-run.tar.xz", "-C", PREFIX], check=True)


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """A background job or nohup ignores these, and rxe-run would pass that on to its command."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def nothing_left(unpacked, tmp_path, monkeypatch):
    """Also gives each test a folder of its own to run in."""

    def files():
        return {file for folder in ("/tmp", "/dev/shm") for file in Path(folder).iterdir()}

    monkeypatch.chdir(tmp_path)
    before = files()
    yield
    wait_for(lambda: not descendants(), "rxe-run's processes to end", 5)
    assert files() == before
