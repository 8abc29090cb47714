# SPDX-License-Identifier: GPL-2.0
"""The smallest object of each kind, as a bare command: quick, and with nothing mapped."""

import struct
from typing import NamedTuple

from verbs.support.commands import create_cq, issue
from verbs.support.constants import PAGE, RC, Access
from verbs.support.device import gid

KINDS = ("pd", "ah", "mr", "mw", "cq", "srq", "qp")


class Command(NamedTuple):
    endpoint: object
    number: int
    body: bytes
    reply_size: int

    def __call__(self):
        return issue(*self)


def creation(endpoint, kind):
    """A command that creates one more object each time. They last until the context is closed."""
    pd = endpoint.pd.handle
    endpoint.abandon(endpoint.pd)
    match kind:
        case "pd":
            return Command(endpoint, 3, b"", 4)
        case "ah":
            source = endpoint.device.gid_index[4]
            route = struct.pack("16s4xBB2x5xBBx", gid("239.1.2.3"), source, 64, 1, 1)
            return Command(endpoint, 5, struct.pack("8xI4x", pd) + route, 12)
        case "mr":
            page = endpoint.memory(PAGE).address
            return Command(endpoint, 9, struct.pack("QQQII", page, 1, page, pd, Access.NONE), 12)
        case "mw":
            return Command(endpoint, 14, struct.pack("IB3x", pd, 2), 8)
        case "cq":
            return Command(endpoint, 18, struct.pack("8xIIi4x", 1, 0, -1), 24)
        case "srq":
            return Command(endpoint, 32, struct.pack("8xIIII", pd, 1, 1, 0), 40)
        case "qp":
            cq = create_cq(endpoint, 1).handle
            return Command(
                endpoint, 24, struct.pack("8x9IxBxx", pd, cq, cq, 0, 1, 1, 1, 1, 0, RC), 64
            )
    raise ValueError(kind)
