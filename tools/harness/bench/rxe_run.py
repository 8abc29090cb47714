# SPDX-License-Identifier: GPL-2.0
"""The rows that measure rxe-run, by wall time on the host's own CPU."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import rxe_run, sandbox
from harness.errors import HarnessError
from harness.suites.capture import capture

#: Each figure is the median of so many runs.
_RUNS = 5
#: Runs its arguments as a server on the node $0, and here as that server's client.
_BOTH = '/run/rxe-run/rsh "$0" "$@" >/dev/null & sleep 1; "$@" "$0" && wait $!'
_READS = "ib_read_bw --events --report_gbits --output=bandwidth -x 1 -s 1048576 -n"


@dataclass(frozen=True)
class Row:
    """One workload."""

    name: str
    unit: str
    measure: Callable[[], float]


def _output(*arguments: str) -> str:
    line = [f"{rxe_run.STAGED}/bin/rxe-run", "--timeout=5m", *arguments]
    succeeded, output = capture(sandbox.command(line))
    if not succeeded:
        raise HarnessError(f"A measurement of rxe-run failed:\n{output}")
    return output


def _seconds(*arguments: str) -> float:
    start = time.monotonic()
    _output(*arguments)
    return time.monotonic() - start


def _between(nodes: int, command: str, *options: str) -> str:
    """What the client prints, whose server is on the last of `nodes`."""
    return _output(
        f"--nodes={nodes}", *options, "sh", "-c", _BOTH, f"node{nodes}", *command.split()
    )


def _bandwidth(nodes: int, messages: int, *options: str) -> float:
    return float(_between(nodes, f"{_READS} {messages}", *options).split()[-1])


def _round_trip(mode: str, *options: str) -> float:
    return float(_between(1, f"ibv_rc_pingpong -g 1 -s 64 -n 200 {mode}", *options).split()[-2])


ROWS = (
    Row("rxe-run-start", "s", lambda: _seconds("true")),
    Row("rxe-run-start-4-nodes", "s", lambda: _seconds("--nodes=4", "true")),
    Row("rxe-run-read-1m", "Gb/s", lambda: _bandwidth(1, 2000)),
    Row("rxe-run-read-1m-2-cpus", "Gb/s", lambda: _bandwidth(1, 2000, "--cpus=2")),
    Row("rxe-run-read-1m-2-nodes", "Gb/s", lambda: _bandwidth(2, 200)),
    Row("rxe-run-read-1m-2-nodes-mtu9000", "Gb/s", lambda: _bandwidth(2, 200, "--mtu=9000")),
    Row("rxe-run-round-trip-events", "us", lambda: _round_trip("--events")),
    Row("rxe-run-round-trip-polling", "us", lambda: _round_trip("")),
    Row("rxe-run-round-trip-polling-2-cpus", "us", lambda: _round_trip("", "--cpus=2")),
)


def run(rows: Sequence[Row]) -> None:
    """Measures and prints `rows`."""
    rxe_run.stage()
    width = max(len(row.name) for row in rows)
    for row in rows:
        figure = statistics.median(row.measure() for _ in range(_RUNS))
        print(f"{row.name:{width}}{row.unit:>10}{figure:10.3f}", flush=True)
