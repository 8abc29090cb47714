# SPDX-License-Identifier: GPL-2.0
"""Verified sends from the C driver, while this guest stands still for about an ACK timeout.

Late ACKs can make the C requester renumber its packets. That may end a connection, but it must
not deliver a wrong message.
"""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.lab.stalls import stall
from harness.lab.waiting import SLOWNESS
from verbs.support import stream
from verbs.support.connection import Path

SECONDS = 600
#: The timeout that most programs use, of 67 ms.
PATH = Path(timeout=14)
STALL_SECONDS = 0.06, 0.1
RECEIVES = 128
#: The C driver retries for ever, so a connection that delivers nothing for so long is stuck.
SILENCE_SECONDS = 30 * SLOWNESS


def keep_stalling(end):
    """Stalls this guest about twice a second until `end`, and returns how often."""
    chance, count = random.Random(0), 0
    while time.monotonic() < end:
        time.sleep(chance.uniform(0, 0.6))
        stall(chance.uniform(*STALL_SECONDS))
        count += 1
    return count


def receive_stream(qp, far, buffers, end, tally):
    """Checks messages until `end`. If the connection cannot go on, returns why."""
    number, heard = 0, time.monotonic()
    while time.monotonic() < end:
        # Whatever was delivered before the sender failed is checked too.
        failed, completions = far.has_failed(), qp.receive_cq.poll(RECEIVES)
        for done in completions:
            if done.status:
                return "errors"
            if not buffers[done.id].part(0, done.size).holds(stream.message(number)):
                return "wrong messages"
            qp.receive(buffers[done.id], id=done.id)
            tally["messages"] += 1
            number, heard = number + 1, time.monotonic()
        if failed:
            return "errors"
        if not completions and time.monotonic() - heard > SILENCE_SECONDS:
            return "stuck connections"
        time.sleep(0.02)
    return None


@pytest.mark.long
@pytest.mark.guest(peer="c")
@pytest.mark.timeout(SECONDS + 300)
def test_no_wrong_message_is_delivered(near, far, record_property):
    buffers = near.zeroes(RECEIVES * stream.LONGEST).split(stream.LONGEST)
    tally = Counter(dict.fromkeys(("messages", "errors", "wrong messages", "stuck connections"), 0))
    timeouts = far.node.counters()["completer_retry_err"]
    end = time.monotonic() + SECONDS

    with ThreadPoolExecutor() as threads:
        stalls = threads.submit(keep_stalling, end)
        while time.monotonic() < end:
            qp = far.join(near.qp(receive_depth=RECEIVES), PATH)
            for id, buffer in enumerate(buffers):
                qp.receive(buffer, id=id)
            with far.streaming():
                if ending := receive_stream(qp, far, buffers, end, tally):
                    tally[ending] += 1
            for item in qp, qp.send_cq, qp.receive_cq:
                item.destroy()

    tally["stalls"] = stalls.result()
    tally["retries of the peer"] = far.node.counters()["completer_retry_err"] - timeouts
    for name, count in tally.items():
        record_property(name, count)
    assert tally["wrong messages"] == tally["stuck connections"] == 0
    # Less than this would not have put the driver to the test.
    assert tally["messages"] > 10 * SECONDS
    assert tally["stalls"] > SECONDS / 2
    assert tally["retries of the peer"] > SECONDS / 10
