# SPDX-License-Identifier: GPL-2.0
"""Common mistakes of verbs programs. The message of each names what must be changed."""

import errno
import resource
from dataclasses import replace

import pytest
from verbs.support.connection import QKEY, Path, aim, connect, join, steps_to
from verbs.support.constants import MIB, PAGE, UC, UD, Access, State, Status
from verbs.support.endpoint import Endpoint
from verbs.support.libibverbs import refused
from verbs.support.memory import libc
from verbs.support.objects import Pd
from verbs.support.requests import fetch_add, read, send, write

from faults.support import IMPATIENT, as_user

# Setting up


@pytest.mark.parametrize(
    ("state", "attribute", "name"),
    [
        (State.INIT, "access", "RESET to INIT lacks IBV_QP_ACCESS_FLAGS"),
        (State.RTR, "path_mtu", "INIT to RTR lacks IBV_QP_PATH_MTU"),
        (State.RTS, "max_rd_atomic", "RTR to RTS lacks IBV_QP_MAX_QP_RD_ATOMIC"),
    ],
)
def test_an_attribute_is_left_out(a, b, why, state, attribute, name):
    near, far = a.qp(), b.qp()
    aim(near, far, until=state - 1)
    attributes = steps_to(near, far)[state]
    del attributes[attribute]
    with refused(errno.EINVAL):
        near.modify(state, **attributes)
    assert why.says("attr_mask", "modify_qp is refused", name, qp=near).errno == errno.EINVAL


def test_an_attribute_of_rc_is_given_to_uc(a, b, why):
    near, far = a.qp(UC), b.qp(UC)
    aim(near, far, until=State.RTR)
    with refused(errno.EINVAL):
        near.modify(State.RTS, sq_psn=0, timeout=14, retry_cnt=7)
    why.says("attr_mask", "takes no IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT")


def test_a_state_is_skipped(a, b, why):
    near, far = a.qp(), b.qp()
    aim(near, far, until=State.INIT)
    with refused(errno.EINVAL):
        near.modify(State.RTS, **steps_to(near, far)[State.RTS])
    why.says("transition", "from INIT to RTS; the way is RESET, INIT, RTR, RTS")


def test_a_send_is_posted_before_rts(a, b, why):
    near = a.qp()
    aim(near, b.qp(), until=State.RTR)
    with refused(errno.EINVAL):
        near.post(send())
    why.says("qp_state", "the QP is in RTR, and takes sends only from RTS on", qp=near)


def test_too_many_reads_are_asked_for(a, b, why):
    with refused(errno.EINVAL):
        aim(a.qp(), b.qp(), Path(reads=255))
    why.says("size_limit", "max_dest_rd_atomic is 255", f"limit is {a.limits.max_qp_rd_atom}")


@pytest.mark.parametrize(
    ("option", "name"),
    [("depth", "max_send_wr"), ("sges", "max_send_sge"), ("inline", "max_inline_data")],
)
def test_a_queue_is_too_large(a, why, option, name):
    with refused(errno.EINVAL):
        a.qp(**{option: 1 << 24})
    why.says("size_limit", "create_qp is refused", f"{name} is {1 << 24}, and the device's limit")


def test_the_locked_memory_limit_is_too_low(a, why):
    def user():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (MIB, MIB))
        with Endpoint(a.device) as own, refused(errno.ENOMEM):
            own.zeroes(2 * MIB)

    as_user(user)
    why.says("memlock", "ulimit -l")


def test_read_only_memory_is_registered_for_writing(a, why):
    memory = a.memory(PAGE)
    libc.mprotect(memory.address, PAGE, 1)
    with refused(errno.EFAULT):
        a.register(memory)
    why.says("mr_memory", f"{memory.address:#x}")


def test_a_region_is_deregistered_before_its_window(a, b, why):
    memory = a.zeroes(PAGE)
    a.window(2).bind(connect(a, b)[0], memory)
    with refused(errno.EBUSY):
        memory.mr.destroy()
    why.says("bound_windows", f"{memory.lkey:#x}")


# Local buffers


def test_the_lkey_is_forgotten(a, b, why):
    near, far = connect(a, b)
    far.receive(b.zeroes(8))
    assert near.attempt(send(a.memory(8), id=7)) == Status.LOC_PROT_ERR
    failure = why.says("no_key", "SEND (wr_id 7) fails with IBV_WC_LOC_PROT_ERR", "lkey 0x0")
    assert (failure.qpn, failure.id, failure.status) == (near.number, 7, Status.LOC_PROT_ERR)


def test_the_lkey_is_of_another_pd(a, b, why):
    source = a.noise(8, pd=Pd(a))
    assert connect(a, b)[0].attempt(write(b.zeroes(8), source)) == Status.LOC_PROT_ERR
    why.says("key_pd", f"lkey {source.lkey:#x} belongs to another PD")


def test_a_read_goes_into_memory_without_local_write(a, b, why):
    target = a.zeroes(8, Access.NONE)
    assert connect(a, b)[0].attempt(read(b.noise(8), target)) == Status.LOC_PROT_ERR
    why.says("key_access", "READ", f"lkey {target.lkey:#x} lacks IBV_ACCESS_LOCAL_WRITE")


def test_a_read_is_posted_to_uc(a, b, why):
    assert connect(a, b, UC)[0].attempt(read(b.noise(8), a.zeroes(8))) == Status.LOC_QP_OP_ERR
    why.says("opcode", "READ", "a UC QP does not have this opcode")


def test_an_atomic_has_a_result_of_four_bytes(a, b, why):
    assert connect(a, b, extended=True)[0].attempt(fetch_add(b.zeroes(8), a.zeroes(4), 1))
    why.says("atomic_length", "has 8 bytes, and the SGEs hold 4")


def test_the_cq_is_not_polled(a, b, why):
    near, _ = join(a.qp(send_cq=a.cq(3)), b.qp())
    near.post(*[write(b.zeroes(8), a.noise(8))] * 8)
    why.says("cq_overrun", f"CQ full, at {near.send_cq.size} entries", qp=near)


# Remote memory


def test_a_write_ends_past_its_region(a, b, why):
    near, far = connect(a, b)
    target = b.zeroes(PAGE)
    assert near.attempt(write(target.part(8), a.noise(PAGE))) == Status.REM_ACCESS_ERR
    why.says("key_range", "WRITE", "ends 8 bytes past the region", "has 4096 bytes", qp=far)
    why.says("remote_access", f"rkey {target.rkey:#x}", f"{target.address + 8:#x}", qp=near)


def test_an_offset_is_given_for_an_address(a, b, why):
    target = b.zeroes(PAGE)
    assert connect(a, b)[0].attempt(write(target.but(address=16), a.noise(8)))
    why.says("key_range", "address 0x10 is outside", f"4096 bytes from {target.address:#x}")


def test_the_region_lacks_remote_write(a, b, why):
    assert connect(a, b)[0].attempt(write(b.zeroes(8, Access.LOCAL_WRITE), a.noise(8)))
    why.says("key_access", "lacks IBV_ACCESS_REMOTE_WRITE")


def test_the_qp_lacks_remote_read(a, b, why):
    near, far = connect(a, b, path=Path(access=Access.REMOTE_WRITE))
    assert near.attempt(read(b.noise(8), a.zeroes(8)))
    why.says("qp_access", "qp_access_flags lack IBV_ACCESS_REMOTE_READ", qp=far)


def test_the_region_is_deregistered_too_soon(a, b, why):
    target = b.zeroes(8)
    target.mr.destroy()
    assert connect(a, b)[0].attempt(write(target, a.noise(8))) == Status.REM_ACCESS_ERR
    why.says("no_key", f"rkey {target.rkey:#x}", "deregistered")


def test_the_rkey_is_of_another_pd(a, b, why):
    assert connect(a, b)[0].attempt(write(b.zeroes(8, pd=Pd(b)), a.noise(8)))
    why.says("key_pd", "rkey", "belongs to another PD")


def test_an_atomic_is_not_aligned(a, b, why):
    word = b.zeroes(16).part(4, 8)
    near, _ = connect(a, b, extended=True)
    assert near.attempt(fetch_add(word, a.zeroes(8), 1)) == Status.REM_INV_REQ_ERR
    why.says("atomic_alignment", f"{word.address:#x} is not a multiple of 8")


def test_the_responder_allows_no_reads(a, b, why):
    near, far = a.qp(), b.qp()
    aim(near, far)
    aim(far, near, Path(reads=0))
    assert near.attempt(read(b.noise(8), a.zeroes(8)))
    why.says("max_dest_rd_atomic", "max_dest_rd_atomic is 0", qp=far)


# Receives


def test_the_receive_is_too_short(a, b, why):
    near, far = connect(a, b)
    far.receive(b.zeroes(512), id=9)
    assert near.attempt(send(a.noise(1024))) == Status.REM_INV_REQ_ERR
    failure = why.says("short_receive", "the receive holds 512 bytes, and the message has 1024")
    assert (failure.qpn, failure.id, failure.status) == (far.number, 9, Status.LOC_LEN_ERR)


def test_no_receive_is_posted(a, b, why):
    assert connect(a, b, path=IMPATIENT)[0].attempt(send()) == Status.RNR_RETRY_EXC_ERR
    why.says("rnr", "the peer has no receive posted", "rnr_retry is 0")


def test_no_receive_is_posted_and_the_send_waits_for_ever(a, b, why):
    connect(a, b)[0].post(send(id=3))
    why.says("rnr", "SEND (wr_id 3) makes no progress", "no receive posted")


def test_a_datagram_finds_no_receive(a, b, why):
    connect(a, b, UD)[0].run(send())
    why.says("no_receive", "is dropped: no receive is posted")


def test_a_datagram_has_no_room_for_its_grh(a, b, why):
    near, far = connect(a, b, UD)
    far.receive(b.zeroes(100))
    near.run(send(a.noise(100)))
    why.says("short_receive", "holds 100 bytes, and needs 40 for the GRH and 100 for the message")


def test_a_datagram_exceeds_the_mtu(a, b, why):
    connect(a, b, UD)[0].attempt(send(a.noise(5000)))
    why.says("datagram_length", "has 5000 bytes", "allows 4096")


def test_the_qkey_differs(a, b, why):
    near, far = connect(a, b, UD)
    far.receive(b.zeroes(100))
    near.run(send(to=near.partner._replace(qkey=0x11111111)))
    assert f"{QKEY:x}" not in why.says("qkey", "Q_Key 0x11111111", qp=far).message


# The two ends disagree


def test_the_peer_is_still_in_init(a, b, why):
    near, far = a.qp(), b.qp()
    aim(near, far, IMPATIENT)
    aim(far, near, until=State.INIT)
    assert near.attempt(send()) == Status.RETRY_EXC_ERR
    why.says("peer_state", f"the peer's QP {far.number} is in INIT", qp=near)
    why.says("qp_state", "still in INIT, and receives only from RTR on", qp=far)


def test_the_peer_has_been_destroyed(a, why):
    near, far = connect(a, a, path=IMPATIENT)
    far.destroy()
    assert near.attempt(send()) == Status.RETRY_EXC_ERR
    why.says("no_peer", f"no QP {far.number}")


def test_the_qp_number_is_wrong(a, b, why):
    near = a.qp()
    for state, attributes in IMPATIENT.steps(near, b.node.ipv4, 0xABCDE).items():
        near.modify(state, **attributes)
    assert near.attempt(send()) == Status.RETRY_EXC_ERR
    why.says("no_answer", f"QP {0xABCDE} has never acknowledged anything: check the dest_qp_num")


def send_from(psn, a, b):
    near, far = a.qp(), b.qp()
    aim(near, far, replace(IMPATIENT, psn=psn))
    aim(far, near, Path(psn=0x1234))
    far.receive()
    near.post(send())
    return near, far


def test_the_sq_psn_is_behind_the_rq_psn(a, b, why):
    _, far = send_from(0x1000, a, b)
    why.says("psn", "PSN 0x1000", "rq_psn was 0x1234, which must be the sender's sq_psn", qp=far)


def test_the_sq_psn_is_ahead_of_the_rq_psn(a, b, why):
    near, _ = send_from(0x2000, a, b)
    why.says("psn", "the peer expects the PSN 0x1234", "sq_psn was 0x2000", qp=near)


def test_the_path_mtus_differ(a, b, why):
    near, far = a.qp(), b.qp()
    aim(near, far, Path(mtu=4096))
    aim(far, near, Path(mtu=1024))
    assert near.attempt(write(b.zeroes(9000), a.noise(9000))) == Status.REM_INV_REQ_ERR
    why.says("path_mtu", "has 4096 bytes, and the QP's path_mtu is 1024", qp=far)


def test_the_types_of_the_qps_differ(a, b, why):
    near, far = join(a.qp(UC), b.qp())
    near.run(send())
    why.says("transport", "another type than this one, which is RC", qp=far)


def test_the_ends_use_different_gids(a, b, why):
    near, far = a.qp(), b.qp()
    aim(near, far, replace(IMPATIENT, ip=6))
    aim(far, near)
    near.post(send())
    why.says("address", f"from {a.node.ipv6}", "dgid and sgid_index", qp=far)
