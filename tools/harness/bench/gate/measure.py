# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: measures the rows named on the command line, and prints a line for each.

It stops after a program that crashed or hung, as the next row would start from what that left.
"""

import argparse
import json
import math
from dataclasses import asdict
from itertools import groupby

from harness.bench import programs
from harness.bench.gate.rows import ROWS, Metric, Row
from harness.bench.gate.verdict import Outcome
from harness.bench.gate.workloads import PATH_MTU, Transfer
from harness.bench.rows import Network
from harness.lab import networks
from harness.lab.networks import GUEST
from harness.lab.process import ProgramError

#: The ports of the bridge that lead to the responder and to the requester.
_OUT, _BACK = "pb", "pa"
#: What a program may take beyond its work, to connect and to end. It is generous because the
#: instruction clock leaps ahead while the guest waits for its disk.
_SPARE_SECONDS = 3600


def _packets_per_packet(workload: Transfer, messages: int) -> float:
    """The qdisc is as old as the measurement, and has been offered every data packet."""
    port = _BACK if workload.verb == "read" else _OUT
    qdisc = json.loads(GUEST.run("tc", "-j", "-s", "qdisc", "show", "dev", port))[0]
    offered: int = qdisc["packets"] + qdisc["drops"] + qdisc["qlen"]
    return offered / (messages * math.ceil(workload.size / PATH_MTU))


def _measure(row: Row, program: str, nodes: dict[str, object]) -> Outcome:
    rules = {port: rule for port, rule in ((_OUT, row.route.out), (_BACK, row.route.back)) if rule}
    impair = " && ".join(f"tc qdisc add dev {port} root {rule}" for port, rule in rules.items())
    settings = nodes | asdict(row.workload) | {"impair": impair}
    environment = programs.environment(settings)
    seconds = row.workload.seconds + _SPARE_SECONDS
    printed = json.loads(GUEST.run("env", *environment, program, timeout=seconds))

    if failure := printed.get("failure"):
        outcome = Outcome(failure=failure)
    elif row.metric is Metric.PACKETS and isinstance(row.workload, Transfer):
        outcome = Outcome(_packets_per_packet(row.workload, printed["messages"]))
    else:
        outcome = Outcome(printed[row.metric.name.lower()])
    # The packets that still wait go with the qdisc.
    GUEST.shell(*(f"tc qdisc delete dev {port} root" for port in rules))
    return outcome


def _report(subject: str, row: Row, nodes: dict[str, object]) -> bool:
    """Measures `row` and prints the outcome. Returns whether the guest is fit for another."""
    program = f"/run/job/{programs.name(row.workload.sources_for(subject))}"
    try:
        print(json.dumps(asdict(_measure(row, program, nodes))), flush=True)
    except ProgramError as error:
        # The command is long, and the same for both drivers.
        failure = str(error).rpartition(f"{program} ")[2].strip()
        print(json.dumps({"failure": f"The program {failure}", "spoilt": True}), flush=True)
        return False
    return True


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="SUBJECT:ROW")
    rows = {row.name: row for row in ROWS}
    named = (run.split(":") for run in parser.parse_args().runs)
    runs = [(subject, rows[name]) for subject, name in named]

    for index, (network, group) in enumerate(groupby(runs, lambda run: run[1].network)):
        with networks.pair() if network is Network.VETH else networks.bridged_pair() as nodes:
            settings = programs.prepare(nodes)
            if index == 0:
                print("ready", flush=True)
            if not all(_report(subject, row, settings) for subject, row in group):
                return


if __name__ == "__main__":
    _main()
