# SPDX-License-Identifier: GPL-2.0
"""Once a key has ended, no byte of its memory changes, although writes were under way."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from verbs.support.connection import connect
from verbs.support.constants import MIB, Access, Status
from verbs.support.requests import invalidate, write
from verbs.support.waiting import eventually


def write_until_refused(qp, target, source):
    while (status := qp.attempt(write(target, source))) == Status.SUCCESS:
        pass
    return status


@pytest.mark.parametrize("way", ["deregister", "deregister on demand", "invalidate"])
def test_no_write_outlives_its_key(a, b, way):
    source = a.noise(MIB)
    for _ in range(4):
        near, far = connect(a, b)
        target = b.zeroes(MIB, Access.FULL | (Access.ON_DEMAND if "demand" in way else 0))
        if way == "invalidate":
            target = b.window(2).bind(far, target)
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(write_until_refused, near, target, source)
            eventually(lambda target=target: target.part(0, 64).holds(source.part(0, 64)), "data")
            if way == "invalidate":
                far.run(invalidate(target.rkey))
            else:
                target.mr.destroy()
            target.clear()
            assert writer.result() == Status.REM_ACCESS_ERR
        time.sleep(0.05)
        assert target.is_zero()
