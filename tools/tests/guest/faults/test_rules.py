# SPDX-License-Identifier: GPL-2.0
"""How rules are added, refused, limited and removed, and who may see and change them."""

import errno
import os
from contextlib import ExitStack, closing

import pytest
from stability.support.worker import Worker
from verbs.support import librxedv as dv
from verbs.support.connection import PATIENT, aim, carries_data, connect
from verbs.support.constants import UD, State, Status
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.librxedv import Target
from verbs.support.memory import memory_file
from verbs.support.requests import write

from faults.support import NOBODY, arrivals, as_user
from harness.lab import networks
from harness.lab.node import Node

pytestmark = pytest.mark.usefixtures("tidy")

NO_SUCH = 0xFFFFF0


@pytest.mark.parametrize(
    ("faults", "target", "number", "cause"),
    [
        ("qp-fatal dorp=1%", (Target.DEVICE,), errno.EINVAL, 'takes no "dorp"'),
        ("qp-fatal drop=120%", (Target.DEVICE,), errno.EINVAL, "from 0% to 100%"),
        ("qp-fatal drop=5", (Target.DEVICE,), errno.EINVAL, "lacks a unit"),
        ("qp-fatal port-down", (Target.PROCESS,), errno.EINVAL, "only for a whole device"),
        ("qp-fatal", (Target.QP, NO_SUCH), errno.ENOENT, f"has no QP {NO_SUCH}"),
        ("qp-fatal", (Target.PROCESS, NO_SUCH), errno.ESRCH, f"no process {NO_SUCH}"),
    ],
)
def test_a_wrong_rule_changes_nothing(a, b, faults, target, number, cause):
    pair = connect(a, b)
    with refused(number):
        dv.inject(a, faults, *target)
    assert cause in dv.inject_error()
    assert dv.rules(a) == []
    assert carries_data(*pair)


def test_a_qp_of_another_device_is_no_target(a, b):
    with refused(errno.ENOENT):
        dv.inject(a, "drop=all", Target.QP, b.qp().number)


def test_a_rule_of_a_device_covers_its_old_and_new_qps_alone(a, b):
    old = connect(a, b, UD)
    dv.inject(a, "drop=all")
    for near, far in old, connect(a, b, UD):
        assert (arrivals(near, far, 2), arrivals(far, near, 2)) == ([], [1, 2])
    assert [(rule.occasions, rule.hits) for rule in dv.rules(a)] == [(4, 4)]
    assert dv.rules(b) == []


def test_a_rule_of_a_process_spares_the_others(a, b):
    dv.inject(a, "drop=all", Target.PROCESS, os.getpid())

    def other():
        with Endpoint(a.device) as here, Endpoint(b.device) as there:
            assert arrivals(*connect(here, there, UD), 2) == [1, 2]

    as_user(other, 0)
    assert arrivals(*connect(a, b, UD), 2) == []


def test_clearing_takes_only_what_is_named(a):
    first, second = a.qp(), a.qp()
    for target in [(Target.QP, qp.number) for qp in (first, second)] + [(Target.DEVICE, 0)]:
        dv.inject(a, "drop=1%", *target)
    dv.clear(a, Target.QP, first.number)
    assert [rule.number for rule in dv.rules(a)] == [second.number, 0]
    dv.clear(a, Target.PROCESS)
    assert [rule.kind for rule in dv.rules(a)] == [Target.DEVICE]


def test_rules_go_with_their_qp_and_their_process(a):
    """There are more of them in all than fit at once."""

    def leave_rules():
        with Endpoint(a.device) as own:
            dv.inject(own, "drop=all " * 16, Target.PROCESS)
            dv.inject_qp(own.qp(), "drop=all " * 16)

    for _ in range(20):
        as_user(leave_rules)
        assert dv.rules(a) == []


def test_rules_go_with_their_device():
    node = Node(device="brief0", netdev="w0", number=7)
    with networks.veth("w0", "w1"):
        node.add_addresses()
        for _ in range(3):
            node.add_device()
            with closing(Device(node, addressed=False)) as device, Endpoint(device) as end:
                assert dv.rules(end) == []
                for _ in range(10):
                    dv.inject(end, "port-down=1h " + "drop=1% " * 15)
            node.delete_device()


def fill(end, *target):
    """Adds rules until that is refused, and returns how many there are."""
    with refused(errno.ENOSPC):
        for _ in range(20):
            dv.inject(end, "drop=1% " * 16, *target)
    return len(dv.rules(end))


def test_the_number_of_rules_is_bounded(a):
    assert fill(a) == 256
    assert "too many rules" in dv.inject_error()


def test_users_cannot_take_the_room_of_an_administrator(a):
    def hoard(user):
        os.setuid(user)
        assert fill(Endpoint(a.device), Target.PROCESS) == (32 if user < 1006 else 0)
        while True:
            yield

    with ExitStack() as stack:
        for user in range(1000, 1007):
            stack.enter_context(Worker(hoard(user), pause=0.1)).advance(1)
        assert len(dv.rules(a)) == 192
        assert fill(a) == 256


def test_rules_that_are_over_make_room(a):
    qp = a.qp()
    for _ in range(20):
        dv.inject_qp(qp, "qp-fatal " * 16)
    assert all(rule.over for rule in dv.rules(a))


def test_a_user_injects_into_their_own_objects(a, b):
    def user():
        with Endpoint(a.device) as here, Endpoint(b.device) as there:
            near, _ = connect(here, there)
            dv.inject_qp(near, "remote-access")
            assert near.attempt(write(there.zeroes(8), here.noise(8))) == Status.REM_ACCESS_ERR
            assert [rule.hits for rule in dv.rules(here)] == [1]
            assert [failure.qpn for failure in dv.failures(here, own=True)] == [near.number]

    as_user(user)


def test_a_user_can_neither_touch_nor_find_what_is_anothers(a, b):
    near, far = connect(a, b)
    dv.inject_qp(near, "drop=0%")
    parent = os.getpid()

    def user():
        with Endpoint(a.device) as own:
            targets = [(Target.DEVICE, 0), (Target.QP, near.number), (Target.PROCESS, parent)]
            for target in [*targets, (Target.QP, NO_SUCH), (Target.PROCESS, NO_SUCH)]:
                with refused(errno.EPERM):
                    dv.inject(own, "qp-fatal", *target)
                assert "CAP_NET_ADMIN" in dv.inject_error()
                with refused(errno.EPERM):
                    dv.clear(own, *target)
            assert dv.rules(own) == []
            dv.inject(own, "qp-fatal drop=all", Target.PROCESS)
            dv.clear(own, Target.PROCESS)

    as_user(user)
    assert len(dv.rules(a)) == 1
    assert carries_data(near, far)


# The debug kernel has no user namespaces.
@pytest.mark.quick
def test_the_root_of_a_user_namespace_is_no_administrator_of_the_host(a):
    def user():
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
        with Endpoint(a.device) as own, refused(errno.EPERM):
            dv.inject(own, "port-down")

    as_user(user)


def test_a_users_nak_does_not_fail_the_qp_of_another_at_the_far_end(a, b):
    far, target = b.qp(), b.zeroes(8)
    with memory_file(8) as file:
        mailbox = a.memory(8, file.fileno())

    def user():
        os.setuid(NOBODY)
        here = Endpoint(a.device)
        near = here.qp()
        aim(near, far)
        mailbox.store_word(near.number)
        while mailbox.word():
            yield
        dv.inject_qp(near, "remote-access")
        assert near.attempt(write(target, here.noise(8))) == Status.REM_ACCESS_ERR

    with Worker(user(), pause=0.01) as worker:
        worker.advance(1)
        for state, attributes in PATIENT.steps(far, a.node.ipv4, mailbox.word()).items():
            far.modify(state, **attributes)
        mailbox.clear()
        worker.join()

    assert (far.state(), b.events()) == (State.RTS, [])
