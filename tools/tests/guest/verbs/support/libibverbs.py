# SPDX-License-Identifier: GPL-2.0
"""The structures and entry points of libibverbs, for 64-bit Linux."""

import ctypes
import errno
import os
from contextlib import contextmanager
from ctypes import c_char, c_char_p
from ctypes import c_int as i32
from ctypes import c_uint8 as u8
from ctypes import c_uint16 as u16
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as ptr

lib = ctypes.CDLL("libibverbs.so.1", use_errno=True)


def made(pointer):
    """The result of a call that returns null and sets errno when it fails."""
    if not pointer:
        check(ctypes.get_errno() or errno.EIO)
    return pointer


def check(result):
    """Raises the error of a call that returns an errno, or -1 with errno set."""
    if result:
        number = result if result > 0 else ctypes.get_errno()
        raise OSError(number, os.strerror(number))


@contextmanager
def refused(*numbers):
    """Expects the block to fail with one of these errnos."""
    # Not at the top: the program of `far_end` would take seconds longer to start.
    import pytest

    with pytest.raises(OSError, match="Errno") as failure:
        yield
    assert failure.value.errno in numbers, failure.value


def _layout(name, *groups, base=ctypes.Structure):
    """A C type from groups such as `(u32, "lkey rkey")`. Members named `_` are not of interest."""
    fields = [(member, kind) for kind, members in groups for member in members.split()]
    return type(name, (base,), {"_fields_": fields})


def _function(result, *arguments):
    """A pointer to a method, whose first argument is its object."""
    return ctypes.CFUNCTYPE(result, ptr, *arguments, use_errno=True)


Gid = u8 * 16
# A pthread mutex and a condition variable.
_Locks = u64 * {"x86_64": 11, "aarch64": 12}[os.uname().machine]

DeviceAttr = _layout(
    "DeviceAttr",
    (c_char * 64, "fw_ver"),
    (u64, "node_guid sys_image_guid max_mr_size page_size_cap"),
    (u32, "vendor_id vendor_part_id hw_ver"),
    (i32, "max_qp max_qp_wr device_cap_flags max_sge max_sge_rd max_cq max_cqe max_mr max_pd"),
    (i32, "max_qp_rd_atom _ max_res_rd_atom max_qp_init_rd_atom _ atomic_cap _ _ max_mw _ _"),
    (i32, "max_mcast_grp max_mcast_qp_attach max_total_mcast_qp_attach max_ah _ _"),
    (i32, "max_srq max_srq_wr max_srq_sge"),
    (u16, "max_pkeys"),
    (u8, "local_ca_ack_delay phys_port_cnt"),
    # The extended attributes follow.
    (u64, "_ odp_caps"),
    (u32, "rc_odp_caps uc_odp_caps ud_odp_caps"),
    (u64 * 4, "_"),
)
PortAttr = _layout(
    "PortAttr",
    (i32, "state max_mtu active_mtu gid_tbl_len"),
    (u32, "port_cap_flags max_msg_sz bad_pkey_cntr qkey_viol_cntr"),
    (u16, "pkey_tbl_len"),
    (u8 * 22, "_"),
)
AhAttr = _layout(
    "AhAttr",
    (Gid, "dgid"),
    (u32, "flow_label"),
    (u8, "sgid_index hop_limit traffic_class _"),
    (u16, "dlid"),
    (u8, "sl src_path_bits static_rate is_global port_num _"),
)
_CAPABILITIES = (u32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data")
QpInitAttr = _layout(
    "QpInitAttr",
    (ptr, "_ send_cq recv_cq srq"),
    _CAPABILITIES,
    (u32, "qp_type sq_sig_all comp_mask"),
    (ptr, "pd"),
    (u64 * 7, "_"),
    (u64, "send_ops_flags"),
)
QpAttr = _layout(
    "QpAttr",
    (u32, "state cur_state path_mtu path_mig_state qkey rq_psn sq_psn dest_qp_num access"),
    _CAPABILITIES,
    (AhAttr, "address _"),
    (u16, "pkey_index _"),
    (u8, "notify_drained sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num"),
    (u8, "timeout retry_cnt rnr_retry _ _"),
    (u32, "_ _"),
)
#: The bit of `ibv_qp_attr_mask` for each member of `QpAttr`.
QP_ATTR_BITS = {
    "state": 0,
    "cur_state": 1,
    "notify_drained": 2,
    "access": 3,
    "pkey_index": 4,
    "port_num": 5,
    "qkey": 6,
    "address": 7,
    "path_mtu": 8,
    "timeout": 9,
    "retry_cnt": 10,
    "rnr_retry": 11,
    "rq_psn": 12,
    "max_rd_atomic": 13,
    "min_rnr_timer": 15,
    "sq_psn": 16,
    "max_dest_rd_atomic": 17,
    "dest_qp_num": 20,
}
SrqAttr = _layout("SrqAttr", (u32, "max_wr max_sge srq_limit"))
SrqInitAttr = _layout("SrqInitAttr", (ptr, "_"), (SrqAttr, "attr"))
CqInitAttr = _layout(
    "CqInitAttr",
    (u32, "cqe"),
    (ptr, "_ channel"),
    (u32, "comp_vector"),
    (u64, "wc_flags"),
    (u32, "comp_mask flags"),
    (ptr, "_"),
)
AsyncEvent = _layout("AsyncEvent", (ptr, "element"), (i32, "event_type"))
Wc = _layout(
    "Wc",
    (u64, "wr_id"),
    (u32, "status opcode vendor_err byte_len imm_data qp_num src_qp wc_flags"),
    (u16, "pkey_index slid"),
    (u8, "sl _"),
)

Sge = _layout("Sge", (u64, "addr"), (u32, "length lkey"))
BindInfo = _layout("BindInfo", (ptr, "mr"), (u64, "addr length"), (u32, "access"))
MwBind = _layout("MwBind", (u64, "wr_id"), (u32, "flags"), (BindInfo, "info"))
RdmaTarget = _layout("RdmaTarget", (u64, "addr"), (u32, "rkey"))
AtomicTarget = _layout("AtomicTarget", (u64, "addr compare_add swap"), (u32, "rkey"))
UdTarget = _layout("UdTarget", (ptr, "ah"), (u32, "qpn qkey"))
_Target = _layout(
    "Target", (RdmaTarget, "rdma"), (AtomicTarget, "atomic"), (UdTarget, "ud"), base=ctypes.Union
)
_WR_HEAD = (u64, "wr_id"), (ptr, "next sg_list"), (i32, "num_sge")
RecvWr = _layout("RecvWr", *_WR_HEAD)
SendWr = _layout(
    "SendWr",
    *_WR_HEAD,
    (u32, "opcode flags imm_data"),
    (_Target, "target"),
    (ptr, "_ mw"),
    (u32, "mw_rkey"),
    (BindInfo, "bind_info"),
)

_Post = _function(i32, ptr, ptr)
Context = _layout(
    "Context",
    (ptr * 8, "_"),
    (_function(ptr, i32), "alloc_mw"),
    (_function(i32, ptr, ptr), "bind_mw"),
    (_function(i32), "dealloc_mw"),
    (ptr, "_"),
    (_function(i32, i32, ptr), "poll_cq"),
    (_function(i32, i32), "req_notify_cq"),
    (ptr * 7, "_"),
    (_Post, "post_srq_recv"),
    (ptr * 4, "_"),
    (_Post, "post_send post_recv"),
    (ptr * 5, "_"),
    (i32, "cmd_fd async_fd num_comp_vectors"),
)
#: The end of `verbs_context`, which lies just before a `Context`.
ContextExtension = _layout(
    "ContextExtension",
    (_function(ptr, ptr), "create_cq_ex"),
    (ptr, "_"),
    (_function(i32, ptr, ptr, u64), "query_device_ex"),
    (ptr * 5, "_"),
    (_function(ptr, ptr), "create_qp_ex"),
    (ptr * 6, "_"),
)
Pd = _layout("Pd", (ptr, "_"), (u32, "handle"))
Mr = _layout("Mr", (ptr * 4, "_"), (u32, "handle lkey rkey"))
Mw = _layout("Mw", (ptr * 2, "_"), (u32, "rkey"))
Channel = _layout("Channel", (ptr, "_"), (i32, "fd"))
#: Members from `status` on exist only in an extended CQ.
Cq = _layout(
    "Cq",
    (ptr * 3, "_"),
    (i32, "handle cqe"),
    (_Locks, "_"),
    (u32, "_ _ _ status"),
    (u64, "wr_id"),
    (_function(i32, ptr), "start_poll"),
    (_function(i32), "next_poll"),
    (_function(None), "end_poll"),
    (_function(u32), "opcode vendor_err byte_len imm_data qp_num src_qp wc_flags slid"),
    (_function(u8), "sl"),
)
#: Members from `wr_id` on exist only in an extended QP.
Qp = _layout(
    "Qp",
    (ptr * 6, "_"),
    (u32, "handle qp_num _ _"),
    (_Locks, "_"),
    (u64, "_ _ wr_id"),
    (u32, "wr_flags"),
    (_function(None, u32, u64, u64, u64), "compare_swap"),
    (_function(None, u32, u64, u64), "fetch_add"),
    (_function(None, ptr, u32, ptr), "bind_mw"),
    (_function(None, u32), "local_inv"),
    (_function(None, u32, u64), "read write"),
    (_function(None, u32, u64, u32), "write_with_imm"),
    (_function(None), "send"),
    (_function(None, u32), "send_with_imm send_with_inv"),
    (ptr, "_"),
    (_function(None, ptr, u32, u32), "set_ud_addr"),
    (ptr, "_"),
    (_function(None, ptr, u64), "set_inline_data"),
    (ptr, "_"),
    (_function(None, u32, u64, u32), "set_sge"),
    (_function(None, u64, ptr), "set_sge_list"),
    (_function(None), "start"),
    (_function(i32), "complete"),
    (_function(None), "abort"),
    (_function(None, u32, u64, ptr), "atomic_write"),
    (_function(None, u32, u64, u64, u8, u8), "flush"),
)


def _declare(names, result, *arguments):
    for name in names.split():
        function = getattr(lib, f"ibv_{name}")
        function.restype, function.argtypes = result, arguments


_declare("get_device_list", ctypes.POINTER(ptr), ptr)
_declare("get_device_name", c_char_p, ptr)
_declare("free_device_list ack_async_event", None, ptr)
_declare("open_device alloc_pd create_comp_channel", ptr, ptr)
_declare("close_device dealloc_pd dereg_mr destroy_comp_channel", i32, ptr)
_declare("destroy_cq destroy_qp destroy_srq destroy_ah", i32, ptr)
_declare("create_qp create_srq create_ah", ptr, ptr, ptr)
_declare("create_ah_from_wc", ptr, ptr, ptr, ptr, u8)
_declare("create_cq", ptr, ptr, i32, ptr, ptr, i32)
_declare("reg_mr_iova2", ptr, ptr, ptr, u64, u64, u32)
_declare("get_async_event query_srq", i32, ptr, ptr)
_declare("get_cq_event", i32, ptr, ptr, ptr)
_declare("ack_cq_events", None, ptr, u32)
_declare("resize_cq", i32, ptr, i32)
_declare("modify_qp modify_srq attach_mcast detach_mcast", i32, ptr, ptr, i32)
_declare("query_qp", i32, ptr, ptr, i32, ptr)
_declare("query_port", i32, ptr, u8, ptr)
_declare("query_pkey", i32, ptr, u8, i32, ptr)
