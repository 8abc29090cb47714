# SPDX-License-Identifier: GPL-2.0
"""`rxedv inject` and `rxedv why`, with unchanged programs."""

import errno
import json
import os

import pytest
from direct.test_command import complaint
from flows import assert_cm_connects, assert_data_flows
from verbs.support import librxedv as dv
from verbs.support.connection import connect
from verbs.support.constants import State, Status
from verbs.support.libibverbs import refused
from verbs.support.requests import send

from faults.support import NOBODY
from harness.lab.networks import GUEST
from harness.lab.programs import on_tcp
from harness.lab.waiting import wait_for

pytestmark = pytest.mark.usefixtures("tidy")

UNPRIVILEGED = "setpriv", f"--reuid={NOBODY}", "--inh-caps=-all"


def listed(end, *options):
    return json.loads(GUEST.run("rxedv", "inject", end.node.device, *options, "list", "--json"))


def test_rules_are_added_listed_and_cleared(a):
    inject, qp = ("rxedv", "inject", a.node.device), a.qp()
    assert GUEST.run(*inject, "drop=1%", "delay=2ms", "--seed", 7) == ""
    GUEST.run(*inject, "--qp", hex(qp.number), "rnr=3rd")
    GUEST.run(*inject, "--pid", os.getpid(), "enomem=mr")
    with refused(errno.ENOMEM):
        a.zeroes(8)

    assert GUEST.run(*inject, "list").splitlines() == [
        "device: drop=1% seed=7 has struck 0 of 0",
        "device: delay=2ms,all has struck 0 of 0",
        f"QP {qp.number}: rnr=3rd has struck 0 of 0",
        f"process {os.getpid()}: enomem=1st,mr has struck 1 of 1, and is over",
    ]
    [rule] = listed(a, "--qp", qp.number)
    assert (rule["fault"], rule["qp"], rule["pid"]) == ("rnr=3rd", qp.number, None)
    GUEST.run(*inject, "clear")
    assert listed(a) == []


def test_a_seed_that_was_drawn_is_printed(a):
    output = GUEST.run("rxedv", "inject", a.node.device, "drop=1%")
    assert output == f"rxedv: to repeat these faults, add seed={dv.rules(a)[0].seed}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("rxea dorp=1%", 2, 'no fault is called "dorp"; there are drop, duplicate'),
        ("rxea drop=0.01", 2, "lacks a unit or an ending; write it as in drop=1% or drop=3rd"),
        ("rxea --qp many drop=1%", 2, "invalid value 'many' for '--qp <N>'"),
        ("rxea --qp 17 --pid 1 drop=1%", 2, "cannot be used with"),
        ("rxea --qp 999999 drop=1%", 1, "the device has no QP 999999"),
        ("rxe9 drop=1%", 1, "rxe9; the known devices are"),
        ("rxea drop=all -- no-such-program", 1, 'cannot run "no-such-program"'),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(a, arguments, status, cause):
    assert cause in complaint(GUEST, "inject", *arguments.split(), status=status)
    assert dv.rules(a) == []


def test_the_whole_device_needs_privileges(a):
    with GUEST.start(*UNPRIVILEGED, "rxedv", "inject", a.node.device, "drop=all") as command:
        assert command.status(60) == 1
        assert command.output() == "rxedv: the whole device needs CAP_NET_ADMIN\n"


def test_programs_work_on_a_damaged_and_late_device(a, b):
    faults = "drop=3%,both duplicate=3% corrupt=3% reorder=3% delay=1ms rnr=10% late-fetch seed=3"
    GUEST.run("rxedv", "inject", a.node.device, *faults.split())
    assert_cm_connects(a.node, b.node)
    assert_data_flows(a.node, a.node)
    assert all(rule["hits"] for rule in listed(a))


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("remote-access=3rd,sent", "Failed status remote access error"),
        ("invalid-request=sent", "Failed status remote invalid request error"),
        ("remote-operation=sent", "Failed status remote operation error"),
        ("drop=all", "Failed status transport retry counter exceeded"),
        ("qp-fatal=5th", "Failed status Work Request Flushed Error"),
        ("enomem=mr", "Couldn't register MR"),
    ],
)
def test_a_user_makes_pingpong_fail(a, b, fault, complaint):
    def pingpong(node):
        return "ibv_rc_pingpong", "-d", node.device, "-g", node.gid_index()

    with b.node.start(*pingpong(b.node)):
        wait_for(lambda: on_tcp(18515)(b.node), "the server")
        faulty = *UNPRIVILEGED, "rxedv", "inject", a.node.device, fault, "--"
        with a.node.start(*faulty, *pingpong(a.node), b.node.ipv4) as client:
            assert client.status(60) == 1
            assert complaint in client.output()
    assert dv.rules(a) == []


def test_why(a, b, why):
    near, _ = connect(a, b)
    assert near.attempt(send(a.memory(8), id=7)) == Status.LOC_PROT_ERR
    [failure] = why.all()

    line = GUEST.run("rxedv", "why", a.node.device).splitlines()[-1]
    found = json.loads(GUEST.run("rxedv", "why", "--json"))[-1]

    assert line.endswith(
        f"rxea {failure.process}[{os.getpid()}] QP {near.number}: {failure.message}"
    )
    assert line.startswith(found.pop("time"))
    assert found == {
        "device": "rxea",
        "sequence": failure.sequence,
        "qp": near.number,
        "pid": os.getpid(),
        "process": failure.process,
        "rule": "no_key",
        "errno": None,
        "status": Status.LOC_PROT_ERR,
        "wr_id": 7,
        "message": failure.message,
    }


def test_why_follows(a):
    with GUEST.start("rxedv", "why", a.node.device, "--follow", "--json") as command:
        for _ in range(2):
            qp = a.qp()
            with refused(errno.EINVAL):
                qp.modify(State.RTS)

            def last_qp():
                lines = command.output().split("\n")[:-1]
                return lines and json.loads(lines[-1])["qp"]

            wait_for(lambda qp=qp: last_qp() == qp.number, "the failure")


def test_bash_completes_the_faults():
    script = """
        source <(rxedv completions bash)
        COMP_WORDS=(rxedv inject rxe0 remote-) COMP_CWORD=3
        _rxedv rxedv remote- rxe0
        echo "${COMPREPLY[@]}"
    """
    assert GUEST.run("bash", "-c", script).split() == ["remote-access", "remote-operation"]
