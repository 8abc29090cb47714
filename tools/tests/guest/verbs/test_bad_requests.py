# SPDX-License-Identifier: GPL-2.0
"""A bad work request gets its status, moves no data and harms no other QP."""

import pytest

from verbs.support.connection import carries_data, connect, join
from verbs.support.constants import GRH, PAGE, RC, UC, UD, Access, Flag, Opcode, State, Status
from verbs.support.objects import Pd
from verbs.support.requests import Request, fetch_add, read, send, write

pytestmark = pytest.mark.usefixtures("quiet_kernel")


def inside(endpoint):
    """A registered page between two that are not."""
    return endpoint.register(endpoint.memory(3 * PAGE).scramble().part(PAGE, PAGE))


def deregistered(endpoint):
    span = inside(endpoint)
    span.mr.destroy()
    return span


def with_other_key_byte(span):
    return span.but(lkey=span.lkey ^ 1)


BAD_BUFFERS = {
    "no such key": lambda end: inside(end).but(lkey=0xFFFFFF00),
    "wrong key byte": lambda end: with_other_key_byte(inside(end)),
    "deregistered": deregistered,
    "starts early": lambda end: inside(end).part(-1, 100),
    "ends late": lambda end: inside(end).part(PAGE - 99, 100),
    "wraps around": lambda end: (span := inside(end)).but(shift=2**64 - 8 - span.address),
    "other PD": lambda end: end.noise(PAGE, pd=Pd(end)),
}


@pytest.mark.parametrize("fault", BAD_BUFFERS)
def test_a_bad_local_buffer(a, b, fault):
    neighbours = connect(a, b)
    bad, remote = BAD_BUFFERS[fault](a), b.zeroes(PAGE)
    contents = bad.load()
    for request in (send(bad), write(remote, bad), read(remote, bad)):
        near, far = connect(a, b)
        far.receive(remote)
        assert near.attempt(request) == Status.LOC_PROT_ERR, request.opcode
        assert near.reaches(State.ERR)
    assert remote.is_zero()
    assert bad.holds(contents)
    assert carries_data(*neighbours)


@pytest.mark.parametrize("queue", ["send", "receive"])
def test_a_failure_comes_before_the_flushes_of_the_other_queue(a, b, queue):
    """The two queues are served at once. Programs report the first error on their CQ."""
    good, cq = a.noise(8), a.cq()
    bad, source = good.but(lkey=0), b.noise(8)
    for _ in range(100):
        near, far = join(a.qp(send_cq=cq, receive_cq=cq), b.qp())
        if queue == "send":
            near.receive(good, id=2)
            near.post(send(bad, id=1))
        else:
            near.receive(bad, id=1)
            # It waits, as the peer has no receive.
            near.post(send(good, id=2))
            far.post(send(source))
        assert cq.outcomes(2) == [(1, Status.LOC_PROT_ERR), (2, Status.WR_FLUSH_ERR)]
        near.destroy()
        far.destroy()


def test_a_bad_key_in_a_later_sge(a, b):
    near, far = connect(a, b, sges=2)
    source = a.noise(3000)
    far.receive(b.zeroes(6000))
    assert near.attempt(send(source, source.but(lkey=0))) == Status.LOC_PROT_ERR
    assert far.receive_cq.poll() == []


def test_results_need_local_write_access(a, b):
    read_only, remote = a.zeroes(8, Access.NONE), b.noise(8)
    for request in (read(remote, read_only), fetch_add(remote, read_only, 0)):
        near, _ = connect(a, b)
        near.run(write(b.zeroes(8), read_only))
        assert near.attempt(request) == Status.LOC_PROT_ERR
        assert read_only.is_zero()


@pytest.mark.parametrize("fault", ["wrong key byte", "ends late", "other PD", "read-only"])
def test_a_bad_receive_buffer(a, b, fault):
    near, far = connect(a, b)
    bad = b.noise(PAGE, Access.NONE) if fault == "read-only" else BAD_BUFFERS[fault](b)
    contents = bad.load()
    far.receive(bad, id=1)
    far.receive(id=2)

    assert near.attempt(send(a.noise(100))) == Status.REM_OP_ERR
    assert far.receive_cq.outcomes(2) == [(1, Status.LOC_PROT_ERR), (2, Status.WR_FLUSH_ERR)]
    assert bad.holds(contents)


@pytest.mark.parametrize(
    ("transport", "opcodes"),
    [
        (RC, [10, 13, 16, 0x20, 0xFFFFFFFF]),
        (UC, [Opcode.READ, Opcode.COMPARE_SWAP, Opcode.FETCH_ADD, Opcode.FLUSH]),
        (UD, [Opcode.WRITE, Opcode.WRITE_WITH_IMM, Opcode.READ, Opcode.SEND_WITH_INV]),
    ],
    ids=["RC", "UC", "UD"],
)
def test_an_opcode_that_the_transport_lacks(a, b, transport, opcodes):
    """0x20 is the kernel's REG_MR, whose entry holds a kernel pointer."""
    local, remote = a.noise(8), b.zeroes(8)
    for opcode in opcodes:
        near, _ = connect(a, b, transport)
        request = Request(opcode, (local,), remote, operands=(0, 1))
        assert near.attempt(request) == Status.LOC_QP_OP_ERR, opcode
    assert remote.is_zero()


def test_a_read_cannot_be_inline(a, b):
    near, _ = connect(a, b, inline=64)
    target = a.zeroes(8)
    request = read(b.noise(8), target, flags=Flag.INLINE | Flag.SIGNALED)
    assert near.attempt(request) == Status.LOC_QP_OP_ERR
    assert target.is_zero()


def test_an_atomic_needs_eight_bytes_for_its_result(a, b):
    near, _ = connect(a, b, extended=True)
    result = a.zeroes(8)
    assert near.attempt(fetch_add(b.noise(8), result.part(0, 4), 1)) == Status.LOC_LEN_ERR
    assert result.part(4).is_zero()


def test_an_address_handle_of_another_pd(a, b):
    near, far = connect(a, b, UD)
    far.receive(b.zeroes(GRH))
    foreign = near.partner._replace(ah=a.ah(b.node.ipv4, Pd(a)))
    assert near.attempt(send(to=foreign)) == Status.LOC_QP_OP_ERR
    assert far.receive_cq.stays_empty()
