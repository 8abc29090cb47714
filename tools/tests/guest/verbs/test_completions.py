# SPDX-License-Identifier: GPL-2.0
"""Completion queues: extended polling, events, overflow and size."""

import pytest

from verbs.support import libibverbs as c
from verbs.support.connection import carries_data, connect, join
from verbs.support.constants import GRH, RC, UC, UD, Done, Event, Flag, State, Status, With
from verbs.support.cq import Channel, ExtendedCq
from verbs.support.requests import NOWHERE, Chain, send, write
from verbs.support.rings import with_rings
from verbs.support.waiting import eventually

SOLICITED = Flag.SOLICITED | Flag.SIGNALED


def test_extended_polling(a, b):
    near, far = join(a.qp(UD, send_cq=ExtendedCq(a, 7)), b.qp(UD, receive_cq=ExtendedCq(b, 7)))
    source, target = a.noise(10), b.zeroes(64)
    for round in range(4):
        ids = range(5 * round, 5 * round + 5)
        for id in ids:
            far.receive(target, id=id)
        near.post(*(send(source, imm=100 + id, id=id) for id in ids))

        sent = [(done.id, done.opcode, done.qpn) for done in near.send_cq.successes(5)]
        assert sent == [(id, Done.SEND, near.number) for id in ids]
        for id, got in zip(ids, far.receive_cq.successes(5), strict=True):
            assert (got.id, got.opcode, got.size, got.value) == (id, Done.RECV, GRH + 10, 100 + id)
            assert (got.qpn, got.source_qpn) == (far.number, near.number)
            assert got.flags == With.GRH | With.IMM
    assert near.attempt(send(source.but(lkey=0))) == Status.LOC_PROT_ERR


def listening(a, b, transport=RC):
    """A connection whose far end has receives posted and a channel for them."""
    channel, target = Channel(b), b.zeroes(8192)
    near, far = join(a.qp(transport), b.qp(transport, receive_cq=b.cq(channel=channel)))
    for _ in range(4):
        far.receive(target)
    return near, far, channel


def test_arming_gives_one_event_for_the_next_completion(a, b):
    near, far, channel = listening(a, b)
    near.run(send())
    far.received()
    assert channel.stays_quiet()

    far.receive_cq.arm()
    near.run(send())
    assert channel.take() is far.receive_cq
    assert len(far.receive_cq.poll()) == 1

    near.run(send())
    far.received()
    assert channel.stays_quiet()


def test_cqs_share_a_channel(a, b):
    channel = Channel(a)
    last_vector = a.context.num_comp_vectors - 1
    cqs = [a.cq(channel=channel), a.cq(channel=channel, vector=last_vector)]
    for cq in cqs:
        near, _ = join(a.qp(send_cq=cq), b.qp())
        cq.arm()
        near.post(write(NOWHERE))
    assert {channel.take(), channel.take()} == set(cqs)


@pytest.mark.parametrize("transport", [RC, UC, UD])
def test_solicited_only_ignores_other_messages(a, b, transport):
    near, far, channel = listening(a, b, transport)
    source = a.noise(3000)
    far.receive_cq.arm(solicited_only=True)
    near.run(send(source))
    far.received()
    assert channel.stays_quiet()

    near.run(send(source, flags=SOLICITED))
    assert channel.take() is far.receive_cq


def test_a_write_with_immediate_data_can_solicit(a, b):
    near, far, channel = listening(a, b)
    far.receive_cq.arm(solicited_only=True)
    near.run(write(b.zeroes(3000), a.noise(3000), imm=1, flags=SOLICITED))
    assert channel.take() is far.receive_cq


def test_an_error_counts_as_solicited(a, b):
    _, far, channel = listening(a, b)
    far.receive_cq.arm(solicited_only=True)
    far.modify(State.ERR)
    assert channel.take() is far.receive_cq


def test_solicited_only_does_not_narrow_an_earlier_arming(a, b):
    near, far, channel = listening(a, b)
    far.receive_cq.arm()
    far.receive_cq.arm(solicited_only=True)
    near.run(send())
    assert channel.take() is far.receive_cq


@pytest.mark.usefixtures("quiet_kernel")
def test_overflow_is_reported_and_keeps_what_fitted(a, b):
    cq = a.cq(7)
    near, _ = join(a.qp(send_cq=cq, depth=cq.size + 1), b.qp())
    neighbours = connect(a, b)
    near.post(*(write(NOWHERE, id=id) for id in range(cq.size + 1)))
    assert a.reports(Event.CQ_ERR, cq)
    assert [done.id for done in cq.take(cq.size)] == list(range(cq.size))
    assert carries_data(*neighbours)


def test_a_cq_of_four_million_entries_works(a, b):
    assert a.limits.max_cqe >= 4_194_303
    cq = a.cq(a.limits.max_cqe)
    assert cq.size >= a.limits.max_cqe
    assert carries_data(*join(a.qp(send_cq=cq), b.qp()))


def test_a_big_cq_fills_to_its_last_entry(a, b):
    """Flushed requests fill it, as they cost no packets."""
    batch, cq = 1023, a.cq(100_000)
    near, *_, send_queue = with_rings(lambda: a.qp(send_cq=cq, depth=cq.size, receive_depth=1))
    join(near, b.qp())
    near.modify(State.ERR)
    whole, rest = divmod(cq.size, batch)
    requests = [write(NOWHERE, id=id) for id in range(batch)]
    chain = Chain(requests)
    for _ in range(whole):
        near.post_chain(chain)
    near.post(*requests[:rest])
    eventually(lambda: send_queue.pending() == 0, "the send queue to empty", 60)

    entries, ids = (c.Wc * cq.size)(), []
    while len(ids) < cq.size:
        count = eventually(lambda: cq.poll_into(entries), f"entry {len(ids)}")
        ids += memoryview(entries).cast("B").cast("Q")[: 6 * count : 6]
    in_order = ids == list(range(batch)) * whole + list(range(rest))
    assert in_order
    assert a.events() == []
