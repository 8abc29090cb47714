# SPDX-License-Identifier: GPL-2.0
"""Half an hour of mixed, verified traffic on a bad network, with removals at random.

By hand, `SOAK_SECONDS` and `SOAK_SEED` in the environment choose another length and course.
"""

import os
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from stability.support.gauges import memory_returns
from stability.support.rig import AWAY, HOME, REMOVALS, rig

SECONDS = int(os.environ.get("SOAK_SECONDS", 1800))
SEED = int(os.environ.get("SOAK_SEED", 1))


def sysfs(node, name):
    return Path("/sys/class/infiniband", node.device, name)


def gaps():
    files = (sysfs(node, "ports/1/hw_counters/out_of_sequence") for node in (HOME, AWAY))
    return sum(int(file.read_text()) for file in files)


def episode(running, part, seconds, chance, totals):
    running.start()
    before = gaps()
    for node in HOME, AWAY:
        # netem takes a batch as a whole.
        sysfs(node, "tx_batching").write_text(chance.choice("011"))
    time.sleep(seconds)
    running.advance()
    totals.update({name: worker.steps for name, worker in running.workers.items()})
    totals.update({"early packets": gaps() - before, f"removals of the {part}": 1})
    REMOVALS[part](running)
    running.stop()


@pytest.mark.long
@pytest.mark.timeout(SECONDS + 900)
def test_soak():
    chance, totals = random.Random(SEED), Counter()
    print(f"Seed {SEED}")
    with rig("loss 1% duplicate 0.2% delay 1ms reorder 98%") as running:
        episode(running, "module", 0, chance, totals)
        with memory_returns(slack=2 << 20):
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline:
                episode(running, chance.choice([*REMOVALS]), chance.uniform(0, 20), chance, totals)
            episode(running, "module", 0, chance, totals)
    print(dict(totals))
    assert totals["early packets"], "The network was not bad"
