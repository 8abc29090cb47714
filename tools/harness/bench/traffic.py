# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: the figures that come from moving data."""

import functools
import json
import math
import re
import time
from dataclasses import asdict
from pathlib import Path

from harness.bench import programs
from harness.bench.gate.workloads import Burst
from harness.bench.rows import KIB, Metric, Row
from harness.lab import nvme
from harness.lab.networks import GUEST, Pair
from harness.lab.node import Node
from harness.lab.process import ProgramError
from harness.lab.programs import exchange, on_tcp, serve

#: For each metric: qperf's test, the figure to take from it, and that figure's base unit in ours.
_QPERF = {
    Metric.BANDWIDTH: ("tcp_bw", "bw", 8e-9),
    Metric.RATE: ("tcp_bw", "msg_rate", 1e-3),
    Metric.LATENCY: ("tcp_lat", "latency", 1e-3),
}
_PORT = 18515
#: Columns of perftest's result: typical latency in us or millions of messages a second, and p99.
_TYPICAL, _PERCENTILE = 5, 8
_SECONDS = 500


def _command(program: str, node: Node, *options: object) -> list[object]:
    return [program, "-d", node.device, "-x", node.gid_index(), "-F", *options]


@functools.cache
def _without_express() -> list[object]:
    """What to put before a program, so that its PDs have no express doorbell."""
    source, shim = Path(__file__).with_name("no_express.c"), "/tmp/no_express.so"
    GUEST.run("gcc", "-shared", "-fPIC", "-o", shim, source, "-lrxedv")
    return ["env", f"LD_PRELOAD={shim}"]


def _column(row: Row, nodes: Pair, column: int) -> float:
    options: list[object] = ["-s", row.size, "-n", row.messages]
    # On one CPU the time spent polling would be counted as work. WRITE has no events.
    options += [] if row.verb == "write" else ["--events"]
    options += ["-q", row.qps] if row.qps > 1 else []
    options += ["--odp"] if row.on_demand else []
    program = f"ib_{row.verb}_{'lat' if row.metric is Metric.LATENCY else 'bw'}"
    server, client = nodes
    prefix = [] if row.express else _without_express()
    serving = server, prefix + _command(program, server, *options)
    calling = client, prefix + _command(program, client, *options, server.ipv4)
    output = exchange(serving, calling, on_tcp(_PORT), _SECONDS).client
    return _figure(rf"^ *{row.size}(?:\s+\S+){{{column - 2}}}\s+(\S+)", output)


def perftest(row: Row, nodes: Pair) -> float:
    """Bandwidth, message rate or typical latency."""
    scale = {Metric.LATENCY: 1, Metric.RATE: 1e3, Metric.BANDWIDTH: row.size * 8e-3}
    return _column(row, nodes, _TYPICAL) * scale[row.metric]


def beside_bulk(row: Row, nodes: Pair) -> float:
    """The 99th percentile of a latency."""
    server, client = nodes
    bulk = ["-s", 64 * KIB, "-n", 10**6, "--events", "--noPeak", "-p", _PORT + 1]
    with (
        serve(server, _command("ib_send_bw", server, *bulk), on_tcp(_PORT + 1)),
        client.start(*_command("ib_send_bw", client, *bulk, server.ipv4)) as stream,
    ):
        time.sleep(3)
        figure = _column(row, nodes, _PERCENTILE)
        if stream.status() is not None:
            raise ProgramError(f"The bulk traffic ended early:\n{stream.output()}")
    return figure


def many_qps(row: Row, nodes: Pair) -> float:
    """The rate of messages that each go over another connection."""
    source, program = Path(__file__).with_name("many_qps.c"), "/tmp/many_qps"
    GUEST.run("gcc", "-O2", "-o", program, source, "-libverbs")
    ends = (word for node in nodes for word in (node.device, node.gid_index()))
    sizes = row.qps, row.size, row.qps * row.messages
    return float(GUEST.run(program, *ends, *sizes, timeout=_SECONDS)) * 1e-3


def polled(row: Row, nodes: Pair) -> float:
    """The median time until the data of a lone WRITE can be seen."""
    burst = Burst(posts=1, size=row.size, rounds=row.messages)
    settings = programs.environment(programs.prepare(nodes) | asdict(burst) | {"impair": ""})
    output = GUEST.run("env", *settings, programs.compile_here(Burst.sources), timeout=_SECONDS)
    return _figure(r'"duration": ([\d.]+)', output)


def fio(row: Row, nodes: Pair) -> float:
    """The bandwidth of an NVMe disk that is kept in memory."""
    target, host = nodes
    size = row.size * row.messages
    with nvme.target(target, size), nvme.connected(host, target.ipv4) as disk:
        job = ["--name=bench", f"--filename={disk}", "--direct=1", "--ioengine=libaio"]
        job += ["--iodepth=16", f"--rw=rand{row.verb}", f"--bs={row.size}", f"--size={size}"]
        output = host.run("fio", *job, "--output-format=json", timeout=_SECONDS)
    [report] = json.loads(output[output.index("{") :])["jobs"]
    return float(report[row.verb]["bw_bytes"]) * 8e-9


def tcp(row: Row, nodes: Pair) -> float:
    """What `perftest` measures, for TCP."""
    test, name, scale = _QPERF[row.metric]
    server, client = nodes
    options = ["--time", 1, "--msg_size", row.size, "--precision", 6, "--unify_units", "-v"]
    with serve(server, ["qperf"], on_tcp(19765)):
        output = client.run("qperf", server.ipv4, *options, "--timeout", 30, test)
    return _figure(rf"^ *{name} *= *(\S+)", output) * scale


def _figure(pattern: str, output: str) -> float:
    found = re.search(pattern, output, re.MULTILINE)
    if not found or not 0 < float(found[1]) < math.inf:
        raise ProgramError(f"There is no result in:\n{output}")
    return float(found[1])
