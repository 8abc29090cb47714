# SPDX-License-Identifier: GPL-2.0
"""Which failures a device keeps, and who reads them."""

import errno
import os
import time
from pathlib import Path

from verbs.support import librxedv as dv
from verbs.support.connection import aim, carries_data, connect
from verbs.support.constants import RC, UC, UD, State, Status
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.requests import read, send, write

from faults.support import IMPATIENT, NOBODY, as_user


def fail(end, times=1):
    for _ in range(times):
        with refused(errno.EINVAL):
            end.cq(1 << 30)


def test_a_correct_program_has_none(a, b, why):
    for transport in RC, UC, UD:
        near, far = connect(a, b, transport)
        assert carries_data(near, far)
        far.receive()
        far.modify(State.ERR)
        assert far.receive_cq.next().status == Status.WR_FLUSH_ERR
    connect(a, b)[0].run(read(b.noise(9000), a.zeroes(9000)))
    assert why.all() == []


def test_a_failure_has_its_process_and_its_time(a, why):
    before = time.time_ns()
    fail(a)
    [failure] = why.all()
    assert (failure.pid, failure.process) == (os.getpid(), Path("/proc/self/comm").read_text()[:-1])
    assert before <= failure.time <= time.time_ns()


def test_a_program_can_ask_for_its_own(a, why):
    as_user(lambda: fail(Endpoint(a.device)), 0)
    fail(a)
    other, own = why.all()
    assert dv.failures(a, after=other.sequence - 1, own=True) == [own]


def test_a_user_reads_those_of_their_own_processes_alone(a, why):
    for user in 0, 1000, NOBODY:
        as_user(lambda: fail(Endpoint(a.device)), user)
    first, _, last = why.all()

    def reader():
        assert dv.failures(Endpoint(a.device), after=first.sequence - 1) == [last]

    as_user(reader)


def test_the_same_user_in_another_container_reads_nothing(a, why):
    as_user(lambda: fail(Endpoint(a.device)))

    def reader():
        assert dv.failures(Endpoint(a.device)) == []

    def container():
        os.unshare(os.CLONE_NEWPID)
        as_user(reader)

    as_user(container, 0)


def test_trying_keys_tells_nothing_about_those_of_another_user(a):
    secret = a.zeroes(4096)

    def user():
        own = Endpoint(a.device)

        def message(key):
            assert connect(own, own)[0].attempt(write(secret.but(rkey=key), own.noise(8)))
            [text] = (
                each.message for each in dv.failures(own, own=True)[-2:] if each.rule == "no_key"
            )
            return text.split(": ", 1)[1].replace(f"{key:#x}", "KEY")

        assert len({message(key) for key in (secret.rkey, secret.rkey ^ 1, 0xFFFF00)}) == 1

    as_user(user)


def test_the_state_of_another_users_qp_is_not_told(a):
    far = a.qp()

    def user():
        near = (own := Endpoint(a.device)).qp()
        aim(near, far, IMPATIENT)
        assert near.attempt(send()) == Status.RETRY_EXC_ERR
        assert {failure.rule for failure in dv.failures(own, own=True)} == {"no_answer"}

    as_user(user)


def test_a_flood_pushes_out_only_its_own_users(a, why):
    fail(a)
    [precious] = why.all()
    as_user(lambda: fail(Endpoint(a.device), 1000))
    found = dv.failures(a)
    assert precious in found
    assert len(found) <= 256
    assert found[-1].sequence == precious.sequence + 1000


def test_a_drop_that_repeats_is_told_once_a_second(a, b, why):
    near, _ = connect(a, b, UD)
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < 1.5:
        near.run(*[send()] * 30)
    assert 2 <= len(why.all()) <= 2 + elapsed
