# SPDX-License-Identifier: GPL-2.0
"""What tools and scripts read."""

import re
from pathlib import Path

import pytest
from flows import MESSAGE_SIZE, MESSAGES, assert_data_flows

C_DRIVER_COUNTERS = """
    sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err rcvd_seq_err
    ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err send_err link_downed
    rdma_sends rdma_recvs sent_bytes rcvd_bytes
"""
MLX5_COUNTERS = """
    out_of_sequence packet_seq_err local_ack_timeout_err np_ecn_marked_roce_packets np_cnp_sent
    rp_cnp_handled
"""
SWITCHES = ("tx_batching", "doorbell_batching")


def folder(node):
    return Path("/sys/class/infiniband", node.device)


def test_the_device_names_its_netdev_and_its_driver(pair):
    assert (folder(pair.a) / "parent").read_text() == f"{pair.a.netdev}\n"
    assert "rust" in (folder(pair.a) / "fw_ver").read_text()


def test_counters_have_the_names_that_scripts_know(pair):
    assert set((C_DRIVER_COUNTERS + MLX5_COUNTERS).split()) <= pair.a.counters().keys()


def test_every_counter_is_documented(pair):
    manual = Path("/src/Documentation/counters.rst").read_text()
    assert sorted(re.findall(r"^``(\w+)`` +[A-Z]", manual, re.MULTILINE)) == sorted(
        pair.a.counters()
    )


def test_the_counters_agree_with_the_traffic(pair):
    assert_data_flows(*pair)
    a, b = (node.counters() for node in pair)
    assert (a["rdma_sends"], a["rdma_recvs"]) == (MESSAGES, MESSAGES)
    assert (a["sent_pkts"], a["sent_bytes"]) == (b["rcvd_pkts"], b["rcvd_bytes"])
    assert a["sent_bytes"] > MESSAGES * MESSAGE_SIZE

    def port(name):
        return int((folder(pair.a) / "ports/1/counters" / name).read_text())

    assert (port("port_xmit_packets"), port("port_rcv_packets")) == (a["sent_pkts"], a["rcvd_pkts"])
    assert (port("port_xmit_data"), port("link_downed")) == (a["sent_bytes"] // 4, 0)


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_takes_what_people_type(pair, name):
    switch = folder(pair.a) / name
    for text, value in [("0\n", 0), ("on", 1), ("off\r\n", 0), ("Y\n", 1)]:
        switch.write_text(text)
        assert switch.read_text() == f"{value}\n"
        for other in set(SWITCHES) - {name}:
            assert (folder(pair.a) / other).read_text() == "1\n"
    with pytest.raises(OSError, match="Invalid argument"):
        switch.write_text("maybe\n")
