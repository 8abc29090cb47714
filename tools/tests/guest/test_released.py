# SPDX-License-Identifier: GPL-2.0
"""The names that releases have made public. A release adds its own here, and none is removed."""

import ctypes
import re
from pathlib import Path

import pytest

COUNTERS = """
    sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err rcvd_seq_err
    ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err send_err link_downed
    rdma_sends rdma_recvs sent_bytes rcvd_bytes out_of_sequence packet_seq_err local_ack_timeout_err
    np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled tail_loss_probes req_remote_access_errors
    req_remote_invalid_request resp_remote_access_errors resp_invalid_request path_mtu_mismatch
    drop_ip_header drop_length drop_version drop_opcode drop_icrc drop_pkey drop_qkey drop_no_qp
    drop_transport drop_qp_state drop_address drop_backlog drop_no_memory drop_early drop_stale
    drop_no_receive drop_unreliable duplicate_mismatch drop_superseded
"""
FILES = "parent fw_ver node_desc tx_batching doorbell_batching loopback"
PORT_COUNTERS = """
    port_xmit_packets port_rcv_packets port_xmit_data port_rcv_data port_rcv_errors
    port_xmit_discards link_downed
"""
PACKETS = "u32 qpn, u32 psn, u32 payload, u32 count, u8 opcode"
#: The first fields of each tracepoint, in their order.
TRACEPOINTS = {
    "rxe_tx": PACKETS,
    "rxe_rx": PACKETS,
    "rxe_drop": "u64 count, u32 qpn, char[] reason",
    "rxe_retransmit": "u32 qpn, u32 psn, u32 outstanding, char[] reason",
    "rxe_window": "u32 qpn, u32 window, u64 rtt_ns",
    "rxe_qp_state": "u32 qpn, char[] from, char[] to",
    "rxe_completion": "u64 wr_id, u32 qpn, u32 opcode, u32 length, u8 status",
}
SYMBOLS = """
    rxedv_ctx_get_engine_count rxedv_ctx_get_engine_mask rxedv_pd_get_engine_mask
    rxedv_pd_get_rq_placement rxedv_pd_get_sq_placement rxedv_pd_set_engine_mask
    rxedv_pd_set_rq_placement rxedv_pd_set_sq_placement _rxedv_query_device_ex _rxedv_query_qp
    rxedv_clear rxedv_inject rxedv_inject_error _rxedv_next_failure _rxedv_next_rule
"""


def test_counters(single):
    assert set(COUNTERS.split()) - single.counters().keys() == set()


def test_sysfs_files(single):
    names = FILES.split()
    names += [f"ports/1/counters/{name}" for name in PORT_COUNTERS.split()]
    names += [f"ports/1/hw_counters/{name}" for name in COUNTERS.split()]
    folder = Path("/sys/class/infiniband", single.device)
    assert [name for name in names if not (folder / name).read_text().strip()] == []


@pytest.mark.parametrize("name", TRACEPOINTS)
def test_tracepoint(name):
    text = Path("/sys/kernel/tracing/events/rxe", name, "format").read_text()
    fields = re.findall(r"field:(?:__data_loc )?(?!.* common_)(.*?);", text)
    released = TRACEPOINTS[name].split(", ")
    assert fields[: len(released)] == released


def test_library_symbols():
    library = ctypes.CDLL("librxedv.so.1")
    assert [name for name in SYMBOLS.split() if not hasattr(library, name)] == []
