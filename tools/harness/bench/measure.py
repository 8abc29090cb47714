# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: measures the rows named on the command line, and prints a line for each."""

import argparse
import itertools
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from harness.bench.rows import ROWS, Metric, Network, Row
from harness.lab import networks
from harness.lab.networks import Pair
from harness.lab.node import Node
from harness.lab.process import ProgramError
from harness.lab.programs import exchange, on_tcp, serve

#: For each metric: qperf's test, the figure to take from it, and that figure's base unit in ours.
_QPERF = {
    Metric.BANDWIDTH: ("tcp_bw", "bw", 8e-9),
    Metric.RATE: ("tcp_bw", "msg_rate", 1e-3),
    Metric.LATENCY: ("tcp_lat", "latency", 1e-3),
}


@contextmanager
def _network(kind: Network, mtu: int) -> Iterator[Pair]:
    with networks.bridged_pair(mtu) if kind is Network.WIRE else networks.pair(mtu) as nodes:
        yield Pair(nodes.a, nodes.a) if kind is Network.LOOPBACK else nodes


def _rdma(row: Row, nodes: Pair) -> float:
    program = f"ib_{row.verb}_{'lat' if row.metric is Metric.LATENCY else 'bw'}"

    def command(node: Node) -> list[object]:
        # Events, because on one CPU the time spent polling would be counted as work.
        workload = ["-s", row.size, "-n", row.messages, "--events", *row.options]
        return [program, "-d", node.device, "-x", node.gid_index(), "-F", *workload]

    server, client = nodes
    programs = (server, command(server)), (client, [*command(client), server.ipv4])
    output = exchange(*programs, on_tcp(18515)).client
    # The fifth column is the typical latency in us, or millions of messages a second.
    figure = _figure(rf"^ *{row.size}(?:\s+\S+){{3}}\s+(\S+)", output)
    match row.metric:
        case Metric.LATENCY:
            return figure
        case Metric.RATE:
            return figure * 1e3
        case Metric.BANDWIDTH:
            return figure * row.size * 8e-3


def _tcp(row: Row, nodes: Pair) -> float:
    test, name, scale = _QPERF[row.metric]
    server, client = nodes
    with serve(server, ["qperf"], on_tcp(19765)):
        options = ["--time", 1, "--msg_size", row.size, "--precision", 6, "--unify_units", "-v"]
        return (
            _figure(rf"^ *{name} *= *(\S+)", client.run("qperf", server.ipv4, *options, test))
            * scale
        )


def _figure(pattern: str, output: str) -> float:
    found = re.search(pattern, output, re.MULTILINE)
    if not found or not 0 < float(found[1]) < math.inf:
        raise ProgramError(f"There is no result in:\n{output}")
    return float(found[1])


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tcp", action="store_true", help="measure TCP as well")
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()

    rows = (row for row in ROWS if row.name in options.names)
    for (kind, mtu), group in itertools.groupby(rows, lambda row: (row.network, row.mtu)):
        with _network(kind, mtu) as nodes:
            for row in group:
                figures = {"name": row.name, "rdma": _rdma(row, nodes)}
                if options.tcp and row.has_tcp:
                    figures["tcp"] = _tcp(row, nodes)
                print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    _main()
