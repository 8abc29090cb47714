# SPDX-License-Identifier: GPL-2.0
"""Tests that go wrong on purpose. `harness.suites.selftest` checks what is reported for each."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness.lab.networks import GUEST
from harness.lab.node import Host
from harness.lab.peer import PeerProcess

# The level makes it reach the console, as a real one does.
WARNING = "<4>WARNING: at a specimen\n"


def test_assertion():
    assert Path("/absent").exists()


def test_skip():
    pytest.skip("a specimen")


def test_warning():
    Path("/dev/kmsg").write_text(WARNING)


def test_wrong_driver():
    GUEST.run("env", "RXE_DRIVER=rust", "assert-driver")


@pytest.mark.timeout(3)
def test_time_out():
    time.sleep(60)


@pytest.mark.timeout(3)
def test_hang():
    os.kill(os.getpid(), signal.SIGSTOP)


def test_panic():
    Path("/proc/sysrq-trigger").write_text("c")


@pytest.mark.guest(peer="c")
def test_peer_warning():
    Host(launch=PeerProcess).run("sh", "-c", 'printf %s "$0" >/dev/kmsg; sleep 1', WARNING)
