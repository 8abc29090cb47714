# SPDX-License-Identifier: GPL-2.0
"""The scenes of `rxe_consumer.c`. On the instruction clock, which has one CPU and no jitter."""

from pathlib import Path

import pytest

from harness.lab.waiting import SLOWNESS

pytestmark = pytest.mark.guest(icount=True)

MODULE = "/run/job/rxe_consumer.ko"
MAX_DELAY_NS = 2_000_000 * SLOWNESS


def play(node, scene):
    """What the module has observed."""
    place = f"netdev={node.netdev}", f"gid_index={node.gids()[node.ipv4]}"
    node.run("insmod", MODULE, f"scene={scene}", *place)
    try:
        files = Path("/sys/module/rxe_consumer/parameters").iterdir()
        return {file.name: int(file.read_text()) for file in files}
    finally:
        node.run("rmmod", "rxe_consumer")


def test_no_handler_is_called_within_modify(single):
    seen = play(single, "stop_on_receipt")
    assert (seen["calls"], seen["calls_within_verb"]) == (1, 0)


def test_no_request_from_before_a_reset_completes_after_it(single):
    play(single, "reuse_after_reset")


@pytest.mark.parametrize("scene", ["resize_srq", "poll_past_destroyed_qp"])
def test_a_large_queue_does_not_keep_interrupts_off(single, scene, record_property):
    delay = play(single, scene)["worst_delay_ns"]
    record_property("worst delay in ms", round(delay / 1e6, 3))
    assert 0 < delay < MAX_DELAY_NS
