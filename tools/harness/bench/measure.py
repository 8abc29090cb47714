# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: measures the rows named on the command line, and prints a line for each."""

import argparse
import itertools
import json
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.bench import objects, traffic
from harness.bench.rows import ROWS, Method, Network
from harness.lab import networks
from harness.lab.networks import Pair

_METHODS = {
    Method.PERFTEST: traffic.perftest,
    Method.BESIDE_BULK: traffic.beside_bulk,
    Method.MANY_QPS: traffic.many_qps,
    Method.POLLED: traffic.polled,
    Method.FIO: traffic.fio,
    Method.QP_MEMORY: objects.qp_memory,
    Method.REGISTRATION: objects.registration,
}


@contextmanager
def _network(kind: Network, mtu: int) -> Iterator[Pair]:
    if kind is Network.LOOPBACK:
        with networks.single() as node:
            yield Pair(node, node)
    else:
        with networks.bridged_pair(mtu) if kind is Network.WIRE else networks.pair(mtu) as nodes:
            yield nodes


@contextmanager
def _damaged(damage: str) -> Iterator[None]:
    with ExitStack() as stack:
        for seed, port in enumerate(("pa", "pb") if damage else (), 1):
            stack.enter_context(networks.impaired(port, f"{damage} seed {seed}"))
        yield


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tcp", action="store_true", help="measure TCP as well")
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()

    rows = (row for row in ROWS if row.name in options.names)
    for (kind, mtu), group in itertools.groupby(rows, lambda row: (row.network, row.mtu)):
        with _network(kind, mtu) as nodes:
            for row in group:
                with _damaged(row.damage):
                    runs = (_METHODS[row.method](row, nodes) for _ in range(row.runs))
                    figures = {"name": row.name, "rdma": statistics.median(runs)}
                    if options.tcp and row.has_tcp:
                        figures["tcp"] = traffic.tcp(row, nodes)
                print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    _main()
