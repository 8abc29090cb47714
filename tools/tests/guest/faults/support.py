# SPDX-License-Identifier: GPL-2.0
"""What the tests of faults and of their explanations share."""

import os
import time

from stability.support.worker import Worker
from verbs.support import librxedv as dv
from verbs.support.connection import Path, carries_data, connect
from verbs.support.constants import RC, UC, State
from verbs.support.requests import send
from verbs.support.waiting import QUIET, eventually, never

#: Gives up at the first RNR NAK, and after 0.13 s without an ACK.
IMPATIENT = Path(timeout=14, retries=1, rnr_retries=0)
NOBODY = 65534


class Bystanders:
    """Connections that no rule is for."""

    def __init__(self, *ends):
        self._ends = ends
        strict = Path(retries=0, rnr_retries=0)
        self._pairs = [connect(*ends, transport, strict) for transport in (RC, UC)]

    def check(self):
        """They carry data, which no rule even counts, and have had no event or failure."""

        def occasions():
            return [rule.occasions for end in self._ends for rule in dv.rules(end)]

        def at_rest():
            seen = occasions()
            return never(lambda: occasions() != seen, 0.05)

        # The test's own QPs may still have an ACK to send.
        eventually(at_rest, "the other traffic to end")
        before = occasions()
        for pair in self._pairs:
            assert carries_data(*pair)
            assert carries_data(*reversed(pair))
            for qp in pair:
                assert qp.state() == State.RTS
                assert qp not in (subject for _, subject in qp.endpoint.events())
        assert occasions() == before


class Explanations:
    """The failures of some devices from now on."""

    def __init__(self, *ends):
        self._starts = {
            end: max((failure.sequence for failure in dv.failures(end)), default=0) for end in ends
        }

    def all(self):
        starts = self._starts.items()
        return [failure for end, after in starts for failure in dv.failures(end, after=after)]

    def says(self, rule, *phrases, qp=None):
        """Waits for a failure of that rule whose message has the phrases, and returns it."""

        def fits(failure):
            named = failure.rule == rule and (qp is None or failure.qpn == qp.number)
            return named and all(phrase in failure.message for phrase in phrases)

        try:
            return eventually(lambda: next(filter(fits, self.all()), None), rule, 5)
        except AssertionError:
            raise AssertionError(f"No {rule} with {phrases} in {self.all()}") from None


def arrivals(near, far, count):
    """Sends so many numbered datagrams. Returns the numbers that arrive, in their order."""
    target = far.endpoint.zeroes(far.transport.header + 4)
    for _ in range(2 * count):
        far.receive(target)
    near.run(*(send(imm=number) for number in range(1, count + 1)))
    numbers = []
    while True:
        time.sleep(QUIET)
        if not (found := far.receive_cq.poll(2 * count)):
            return numbers
        numbers += (done.value for done in found)


def as_user(work, user=NOBODY):
    """Calls `work` in a process without privileges."""

    def steps():
        os.setuid(user)
        work()
        yield

    with Worker(steps()) as worker:
        worker.join()
