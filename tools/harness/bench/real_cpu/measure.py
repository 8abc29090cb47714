# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: measures each row on the command line once, and prints a line for each."""

import argparse
import itertools
import json

from harness.bench import programs
from harness.bench.real_cpu.rows import ROWS, SOURCES, Row
from harness.bench.rows import Network
from harness.lab import networks
from harness.lab.networks import GUEST

#: Many ticks and time slices, yet short enough for the host's load to be the same for the next.
_SECONDS = 0.5
#: The local ACK timeout, as its code.
_TIMEOUT = 14


def _figure(row: Row, verb: str, nodes: dict[str, object]) -> float:
    settings = nodes | {"verb": verb, "size": row.size, "seconds": _SECONDS, "timeout": _TIMEOUT}
    program = f"/run/job/{programs.name(SOURCES)}"
    return float(GUEST.run("env", *programs.environment(settings), program))


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--also", action="append", default=[], choices=("tcp", "memcpy"))
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()

    rows = (row for row in ROWS if row.name in options.names)
    for (kind, mtu), group in itertools.groupby(rows, lambda row: (row.network, row.mtu)):
        with networks.bridged_pair(mtu) if kind is Network.WIRE else networks.pair(mtu) as nodes:
            settings = programs.prepare(nodes)
            for row in group:
                figures = {"rdma": _figure(row, row.verb, settings)}
                figures |= {verb: _figure(row, verb, settings) for verb in options.also}
                print(json.dumps([row.name, figures]), flush=True)


if __name__ == "__main__":
    _main()
