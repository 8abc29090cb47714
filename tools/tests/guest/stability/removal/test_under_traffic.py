# SPDX-License-Identifier: GPL-2.0
"""Anything can be removed under user and kernel traffic, and all works again once it is back."""

import pytest

from stability.support.rig import REMOVALS, rig


@pytest.fixture(scope="module")
def running():
    with rig() as made:
        made.start()
        yield made


@pytest.mark.timeout(240)
@pytest.mark.parametrize("part", REMOVALS)
def test_removal(running, part):
    running.advance()
    try:
        REMOVALS[part](running)
    finally:
        running.stop()
        running.start()
