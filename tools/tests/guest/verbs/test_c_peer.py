# SPDX-License-Identifier: GPL-2.0
"""The C driver has faults that a peer can set off. This driver must steer clear of them."""

import pytest

from harness.lab.waiting import wait_for
from verbs.support.connection import Path
from verbs.support.constants import Status
from verbs.support.memory import noise
from verbs.support.requests import NOWHERE, read, write
from verbs.support.shaping import dropping, plugged, statistics
from verbs.support.wire import Op, Tap

pytestmark = [pytest.mark.guest(peer="c"), pytest.mark.timeout(300)]

#: For nft: the opcode in the BTH, and how many packets have reached this point of the rule before.
OPCODE, NUMBER = "@th,64,8", "numgen inc mod 1000000"


def test_an_ack_that_comes_while_its_message_is_resent(near, far):
    """The C requester takes that ACK without completing the message. At its next timeout it then
    sends an empty message in place of the rest, and renumbers the packets that follow.
    """
    # The ACK must be let go within one timeout, so that is 17 s.
    path = Path(mtu=256, timeout=22)
    # The C driver stops after 65 packets while its netdev holds them, so within the first message.
    first, second = 100, 3
    messages = noise(first * path.mtu), noise(second * path.mtu)
    qp, targets = far.join(near.qp(), path), [near.zeroes(len(data)) for data in messages]
    for target in targets:
        qp.receive(target)

    def grown(name):
        return far.node.counters()[name] - before[name]

    with (
        dropping(near.node, f"{NUMBER} >= {first}"),
        plugged(near.node, near.node.netdev) as release_acks,
    ):
        # The first message arrives and its ACK is held up. All that follows is lost.
        before = far.node.counters()
        far.send(messages[0])
        # When the C driver stops for its netdev it can miss the wake-up. The next post restarts it.
        wait_for(lambda: 0 < grown("sent_pkts") == grown("sent_pkts"), "the peer to stop")
        far.send(messages[1])
        try:
            qp.received()
        except AssertionError as error:
            error.add_note(f"The peer has sent {grown('sent_pkts')} of {first + second} packets")
            raise

        with plugged(far.node, far.node.netdev) as release_copies, Tap(near, near) as tap:
            # The peer times out, and gets stuck as it resends. Then the ACK reaches it.
            before = far.node.counters()
            wait_for(lambda: statistics(far.node, far.node.netdev)["qlen"] > 60, "the resending")
            release_acks()
            wait_for(lambda: grown("rcvd_pkts"), "the ACK")
            assert grown("completer_retry_err") <= 1, "The ACK came too late to do any harm"

            # It resends the rest in vain, and so will time out again.
            release_copies()
            tap.next(lambda packet: packet.is_roce and packet.psn == path.psn + first + second - 1)

    assert qp.receive_cq.successes(1, timeout=45)[0].size == len(messages[1])
    assert all(target.holds(data) for target, data in zip(targets, messages, strict=True))
    assert far.statuses(2) == [Status.SUCCESS] * 2


EMPTY = {
    "write": write(NOWHERE),
    "write with immediate": write(NOWHERE, imm=1),
    "read": read(NOWHERE),
}


@pytest.mark.parametrize("size", [64, 3000])
@pytest.mark.parametrize("empty", EMPTY)
def test_a_read_is_repeated_with_an_empty_request_behind_it(near, far, empty, size):
    """The C responder warns and fails its QP, if the last RETH that it executed had no length."""
    qp, data, target = far.join(near.qp(), Path()), noise(size), near.zeroes(size)
    source = far.offer(data)
    far.receive()

    opcode = Op.READ_RESPONSE_FIRST if size > Path.mtu else Op.READ_RESPONSE_ONLY
    with dropping(near.node, f"{OPCODE} {opcode:d} {NUMBER} 0"):
        qp.run(read(source, target), EMPTY[empty])

    assert target.holds(data)
