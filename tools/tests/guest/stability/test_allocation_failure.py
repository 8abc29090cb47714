# SPDX-License-Identifier: GPL-2.0
"""Each allocation of each verb fails in turn. The verb works, or is refused and works later."""

from itertools import count

import pytest
from verbs.support import commands
from verbs.support import librxedv as dv
from verbs.support.connection import QKEY, aim, carries_data, connect, join, steps_to
from verbs.support.constants import GRH, PAGE, PORT_ACTIVE, RC, UC, UD, Access, State, Status
from verbs.support.cq import Channel
from verbs.support.endpoint import Endpoint
from verbs.support.objects import Pd
from verbs.support.requests import Destination, read, send, write
from verbs.support.waiting import eventually

from stability.support import gauges
from stability.support.injection import sparing_nothing, with_failure

pytestmark = [pytest.mark.debug, pytest.mark.timeout(600)]

PREFETCH_FOR_WRITE, WAIT = 1, 1

# Each generator prepares for a verb and yields it. It is sent the result, which it then uses.


def open_device(a, b):
    with (yield lambda: Endpoint(a.device)) as user:
        assert carries_data(*connect(user, b))


def alloc_pd(a, b):
    pd = yield lambda: Pd(a)
    join(a.qp(pd=pd), b.qp())[0].run(write(b.zeroes(8), a.noise(8, pd=pd)))


def create_ah(a, b):
    near, far = connect(a, b, UD)
    ah = yield lambda: a.ah(b.node.ipv4)
    near.partner = near.partner._replace(ah=ah)
    assert carries_data(near, far)


def reg_mr(a, b, access=Access.FULL):
    memory, source = b.memory(2 * PAGE).clear(), a.noise(2 * PAGE)
    target = yield lambda: b.register(memory, access)
    connect(a, b)[0].run(write(target, source))
    assert target.holds(source)


def reg_mr_on_demand(a, b):
    yield from reg_mr(a, b, Access.FULL | Access.ON_DEMAND)


def advise_mr(a, b):
    target, source = b.zeroes(2 * PAGE, Access.FULL | Access.ON_DEMAND), a.noise(2 * PAGE)
    yield lambda: commands.advise(b.pd, PREFETCH_FOR_WRITE, WAIT, target)
    connect(a, b)[0].run(write(target, source))
    assert target.holds(source)


def alloc_mw(a, b):
    window = yield lambda: b.window(2)
    near, far = connect(a, b)
    near.run(write(window.bind(far, b.zeroes(8)), a.noise(8)))


def create_comp_channel(a, b):
    channel = yield lambda: Channel(a)
    cq = a.cq(channel=channel)
    cq.arm()
    assert carries_data(*join(a.qp(send_cq=cq), b.qp()))
    assert channel.take() is cq


def create_cq(a, b):
    cq = yield lambda: a.cq(100)
    assert carries_data(*join(a.qp(send_cq=cq), b.qp()))


def resize_cq(a, b):
    near, far = connect(a, b)
    far.receive(id=1)
    near.run(send())
    yield lambda: far.receive_cq.resize(100)
    assert far.received().id == 1


def assert_srq_works(a, srq):
    near, far = join(a.qp(), srq.endpoint.qp(srq=srq))
    near.run(send())
    assert far.received().id == 1


def create_srq(a, b):
    srq = yield b.srq
    srq.receive(id=1)
    assert_srq_works(a, srq)


def modify_srq(a, b):
    srq = b.srq(4)
    srq.receive(id=1)
    yield lambda: srq.resize(40)
    assert_srq_works(a, srq)


def create_qp(a, b, transport=RC):
    cqs = {"send_cq": a.cq(1), "receive_cq": a.cq(1)}
    qp = yield lambda: a.qp(transport, depth=2, **cqs)
    near, far = join(qp, b.qp(transport, depth=2, send_cq=(cq := b.cq(1)), receive_cq=cq))
    assert carries_data(near, far)


def create_ud_qp(a, b):
    yield from create_qp(a, b, UD)


def modify_qp(a, b):
    near, far = a.qp(), b.qp()
    aim(far, near)
    steps = steps_to(near, far)

    def verb():
        for state, attributes in steps.copy().items():
            near.modify(state, **attributes)
            del steps[state]

    yield verb
    source, target = a.noise(8), b.zeroes(8)
    far.run(read(source, target))
    assert target.holds(source)


def query_qp(a, b):
    near, far = connect(a, b, UC)
    attributes = yield near.query
    assert (attributes.state, attributes.dest_qp_num) == (State.RTS, far.number)


def attach_mcast(a, b, group="239.1.2.3"):
    near, far = connect(a, b, UD)
    yield lambda: far.attach(group)
    far.receive(b.zeroes(GRH))
    near.run(send(to=Destination(a.ah(group), 0xFFFFFF, QKEY)))
    far.received()


def attach_ipv6_mcast(a, b):
    yield from attach_mcast(a, b, "ff0e::1:203")


def post_send(a, b):
    near, _ = connect(a, b)
    source, target = a.noise(3 * PAGE), b.zeroes(3 * PAGE)

    def verb():
        near.post(write(target, source))
        near.send_cq.successes(1)

    yield verb
    assert target.holds(source)


def inject(a, b):
    near, _ = connect(a, b)
    yield lambda: dv.inject_qp(near, "delay=1ms remote-access")
    assert len(dv.rules(a)) == 2
    assert near.attempt(write(b.zeroes(8), a.noise(8))) == Status.REM_ACCESS_ERR


def inject_outage(a, b):
    yield lambda: dv.inject(a, "port-down=1ms")
    # Not by its events: ib_core drops one that it cannot allocate, and may swap two so close.
    eventually(lambda: a.port().state == PORT_ACTIVE, "the port")
    assert carries_data(*connect(a, b))
    dv.clear(a)


def list_and_clear(a, b):
    near, far = connect(a, b)
    dv.inject_qp(near, "drop=all")
    yield lambda: (dv.rules(a), dv.failures(a), dv.clear(a))
    assert carries_data(near, far)


def post_send_with_faults(a, b):
    near, _ = connect(a, b)
    source, target = a.noise(3 * PAGE), b.zeroes(3 * PAGE)
    dv.inject_qp(near, "duplicate=2nd corrupt=5th reorder=7th")
    yield lambda: near.run(write(target, source))
    assert target.holds(source)


def destroy(a, b):
    near, _ = connect(a, b, UD)
    near.attach("239.1.2.3")
    a.srq(), a.window(1), a.zeroes(PAGE)

    def verb():
        for item in sorted(a.objects, key=lambda item: item.rank):
            item.destroy()

    yield verb
    assert a.objects == []


REFUSABLE = (
    *(open_device, alloc_pd, create_ah, reg_mr, reg_mr_on_demand, advise_mr, alloc_mw),
    *(create_comp_channel, create_cq, resize_cq, create_srq, modify_srq),
    *(create_qp, create_ud_qp, modify_qp, query_qp, attach_mcast, attach_ipv6_mcast),
    *(inject, inject_outage),
)
#: A slab that has to grow shifts the count, so that a single sweep can step over an allocation.
TRIES = 3


def try_once(devices, script, nth):
    with Endpoint(devices[0]) as a, Endpoint(devices[1]) as b:
        steps = script(a, b)
        verb = next(steps)
        attempt = with_failure(nth, verb)
        assert attempt.fired or not attempt.refused
        result = verb() if attempt.refused else attempt.result
        with pytest.raises(StopIteration):
            steps.send(result)
    return attempt


@pytest.mark.parametrize("script", [*REFUSABLE, post_send, post_send_with_faults, destroy])
def test_each_allocation_fails(devices, script):
    def held():
        return [gauges.objects(device) for device in devices], gauges.pinned_pages()

    before, refusals = held(), 0
    with sparing_nothing():
        for nth in count(1):
            attempts = [try_once(devices, script, nth) for _ in range(TRIES)]
            if not any(attempt.fired for attempt in attempts):
                break
            refusals += sum(attempt.refused for attempt in attempts)

    print(f"{nth - 1} allocations, {refusals} refusals")
    assert nth > 1, "No fault fired"
    assert refusals or script not in REFUSABLE
    assert eventually(lambda: held() == before, "the objects to go")


def test_rules_are_listed_and_cleared_without_an_allocation(devices):
    with sparing_nothing():
        assert not all(try_once(devices, list_and_clear, 1).fired for _ in range(TRIES))
