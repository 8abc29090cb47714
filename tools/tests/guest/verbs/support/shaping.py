# SPDX-License-Identifier: GPL-2.0
"""Queueing disciplines on the ports of the bridge."""

import json
from contextlib import contextmanager

from harness.lab.networks import GUEST


@contextmanager
def impaired(port, rule):
    """Puts netem on a port of the bridge."""
    GUEST.run("tc", "qdisc", "add", "dev", port, "root", "netem", "limit", 10000, *rule.split())
    try:
        yield
    finally:
        GUEST.run("tc", "qdisc", "delete", "dev", port, "root")


def statistics(host, netdev):
    return json.loads(host.run("tc", "-j", "-s", "qdisc", "show", "dev", netdev))[0]
