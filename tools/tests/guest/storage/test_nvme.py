# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics, with host and target on one device."""

import re
from pathlib import Path

import pytest

from harness.lab import nvme
from harness.lab.tracing import traced
from harness.lab.waiting import SLOWNESS, wait_for
from storage.disks import MIB, verify


def polls_by_cpu():
    """How often each CPU has run the softirq in which the host polls its CQs."""
    lines = Path("/proc/softirqs").read_text().splitlines()
    [counts] = (line.split()[1:] for line in lines if "IRQ_POLL" in line)
    return [int(count) for count in counts]


def polls_during_reads(node, disk, cpu):
    before = polls_by_cpu()
    reads = ["dd", f"if={disk}", "of=/dev/null", "iflag=direct", "bs=4k", "count=200"]
    node.run("taskset", "--cpu-list", cpu, *reads)
    return [now - then for now, then in zip(polls_by_cpu(), before, strict=True)]


def test_discovery_finds_the_target(single):
    with nvme.target(single):
        assert nvme.NAME in nvme.discover(single, single.ipv4)


def test_data_is_right_before_and_after_a_reset(single):
    with nvme.target(single), nvme.connected(single, single.ipv4) as disk:
        verify(single, disk)
        [controller] = Path("/sys/class/nvme").iterdir()
        single.run("nvme", "reset", f"/dev/{controller.name}")
        verify(single, disk, "--randseed=2")


def test_poll_queues(single):
    with nvme.target(single), nvme.connected(single, single.ipv4, "--nr-poll-queues=2") as disk:
        before = sum(polls_by_cpu())
        verify(single, disk, "--ioengine=io_uring", "--hipri", "--bsrange=4k-16k", size=4 * MIB)
        # Some 800 requests ended without an interrupt.
        assert sum(polls_by_cpu()) - before < 20


def test_target_with_an_srq_over_ipv6(single):
    with nvme.target(single, version=6, srq=True), nvme.connected(single, single.ipv6) as disk:
        verify(single, disk)


@pytest.mark.guest(cpus=2)
@pytest.mark.parametrize("queues", [1, 2])
def test_completion_vector_chooses_the_cpu(single, queues):
    """Queue n has vector n. With only one, its completions must leave the submitting CPU."""
    option = f"--nr-io-queues={queues}"
    with nvme.target(single), nvme.connected(single, single.ipv4, option) as disk:
        folders = list(Path("/sys/block").glob("nvme*/mq/*"))
        assert len(folders) == queues
        for queue in folders:
            for cpu in (queue / "cpu_list").read_text().split(","):
                polls = polls_during_reads(single, disk, int(cpu))
                assert polls[int(queue.name)] > 0.9 * sum(polls), f"reading on CPU {cpu}"


@pytest.mark.guest(cpus=2)
def test_a_notification_interrupts_a_program_that_spins_on_its_cpu(single):
    """The only queue has vector 0, and all else is done on CPU 1."""
    spin = ["taskset", "--cpu-list", 0, "chrt", "--fifo", 1, "sha1sum", "/dev/zero"]
    with nvme.target(single), nvme.connected(single, single.ipv4, "--nr-io-queues=1") as disk:
        read = ["dd", f"if={disk}", "of=/dev/null", "iflag=direct", "bs=4k", "count=4"]
        with traced("rdma_core:cq_schedule") as events, single.start(*spin) as spinner:
            wait_for(lambda: single.run("ps", "-e", "-o", "comm").count("sha1sum"), "it to spin")
            single.run("taskset", "--cpu-list", 1, *read)
            assert spinner.status() is None
    assert "sha1sum" in {event.task for event in events}


def test_moderation_lets_completions_share_a_notification(single):
    """ib_core raises the moderation of a CQ for as long as that speeds its completions up."""
    # The setting reaches only new CQs, and a device keeps a pool of them.
    single.delete_device()
    single.add_device()
    single.wait_until_usable()
    single.run("rdma", "dev", "set", single.device, "adaptive-moderation", "on")
    trace = Path("/sys/kernel/tracing")
    (trace / "events/rdma_core/cq_modify/enable").write_text("1")
    try:
        with nvme.target(single), nvme.connected(single, single.ipv4) as disk:

            def moderated():
                verify(single, disk, "--bsrange=4k-4k", "--iodepth=64", size=4 * MIB)
                return re.search(r"cq_modify.* comps=([2-9]|\d\d)", (trace / "trace").read_text())

            # It counts whole completions a millisecond, and so sees no gain on a slow kernel.
            if SLOWNESS == 1:
                wait_for(moderated, "ib_core to try moderation", 90)
            verify(single, disk)
    finally:
        (trace / "events/rdma_core/cq_modify/enable").write_text("0")
        single.run("rdma", "dev", "set", single.device, "adaptive-moderation", "off")
