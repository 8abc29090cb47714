// SPDX-License-Identifier: GPL-2.0

//! Build-time assertions that the layouts and numbers shared with userspace match their C headers.
//!
//! The driver has its own definitions because bindgen's use unions, which safe code cannot read,
//! and because the fuzzers compile them without a kernel. A few values are libibverbs' own and in
//! no kernel header, so only tests cover them: `IBV_WC_WITH_INV`, the service levels of a
//! completion, and `IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP`.

#![allow(
    dead_code,
    reason = "older compilers do not count a use in an assertion"
)]

use core::mem::offset_of;

use kernel::prelude::*;
use rdma_kernel::{
    bindings as c,
    rdma::{
        cq::Opcode,
        method::{
            self,
            Method, //
        },
        wr::Sge,
        Driver, //
    },
};
use roce::{
    access::Access,
    fault::Status, //
};

use super::{
    direct,
    inject,
    why,
    Rxe, //
};
use crate::{
    abi::{
        self,
        opcode,
        send_flag, //
    },
    device::limits::Object,
    inject::{
        Fault,
        Kind,
        When, //
    },
    sched::affinity::{
        EngineMask,
        Flags, //
    },
};

const fn size_of_field<T, F>(_: fn(T) -> F) -> usize {
    size_of::<F>()
}

/// Asserts that each pair of fields has the same offset and size.
macro_rules! same_fields {
    ($ours:ty, $theirs:ty { $($our:ident = $($their:ident).+),* $(,)? }) => {$(
        static_assert!(offset_of!($ours, $our) == offset_of!($theirs, $($their).+));
        static_assert!(
            size_of_field(|it: $ours| it.$our) == size_of_field(|it: $theirs| it.$($their).+)
        );
    )*};
}

/// Like [`same_fields`], and asserts that the structures have the same size.
macro_rules! same_layout {
    ($ours:ty, $theirs:ty { $($fields:tt)* }) => {
        static_assert!(size_of::<$ours>() == size_of::<$theirs>());
        same_fields!($ours, $theirs { $($fields)* });
    };
}

/// Asserts that each value equals the C constant.
macro_rules! same_values {
    ($($ours:expr => $theirs:ident,)*) => {$(
        static_assert!($ours as i64 == c::$theirs as i64);
    )*};
}

// `rdma/rdma_user_rxe.h`: the driver's parts of commands.

same_layout! { abi::MmapInfo, c::mminfo { offset = offset, size = size } }
same_layout! { abi::CreateAh, c::rxe_create_ah_resp { number = ah_num } }
same_layout! { abi::CreateQp, c::rxe_create_qp_resp { receives = rq_mi, sends = sq_mi } }
same_layout! { abi::CreateSrq, c::rxe_create_srq_resp { receives = mi, number = srq_num } }
// These responses are a bare mapping, and this request is a bare address.
static_assert!(size_of::<abi::MmapInfo>() == size_of::<c::rxe_create_cq_resp>());
static_assert!(size_of::<abi::MmapInfo>() == size_of::<c::rxe_resize_cq_resp>());
static_assert!(size_of::<u64>() == size_of::<c::rxe_modify_srq_cmd>());

// The header of a ring, which starts with its geometry as two words.

static_assert!(offset_of!(c::rxe_queue_buf, log2_elem_size) == 0);
static_assert!(offset_of!(c::rxe_queue_buf, index_mask) == size_of::<u32>());
static_assert!(abi::ring::PRODUCER == offset_of!(c::rxe_queue_buf, producer_index));
static_assert!(abi::ring::CONSUMER == offset_of!(c::rxe_queue_buf, consumer_index));
static_assert!(abi::ring::SLOTS == offset_of!(c::rxe_queue_buf, data));

// WQEs. The SGEs or inline data follow the structure.

same_layout! { Sge, c::rxe_sge { address = addr, length = length, key = lkey } }
same_layout! { abi::ReceiveEntry, c::rxe_recv_wqe { id = wr_id, sges = dma.num_sge } }
same_fields! {
    abi::SendEntry, c::rxe_send_wqe {
        id = wr.wr_id,
        opcode = wr.opcode,
        flags = wr.send_flags,
        ex = wr.ex,
    }
}
static_assert!(offset_of!(abi::SendEntry, arguments) == offset_of!(c::rxe_send_wqe, wr.wr));
static_assert!(abi::SendEntry::SIZES == offset_of!(c::rxe_send_wqe, dma));
static_assert!(abi::SendEntry::DATA == size_of::<c::rxe_send_wqe>());
same_fields! { abi::SendSizes, c::rxe_dma_info { length = length, sges = num_sge } }

// The members of the union `rxe_send_wr.wr`, whose types bindgen names by their position.

same_fields! {
    abi::FlushArguments, c::rxe_send_wr__bindgen_ty_2__bindgen_ty_1 {
        address = remote_addr,
        key = rkey,
        placement = type_,
        level = level,
    }
}
same_fields! {
    abi::RdmaArguments, c::rxe_send_wr__bindgen_ty_2__bindgen_ty_2 {
        address = remote_addr,
        key = rkey,
    }
}
same_layout! {
    abi::AtomicArguments, c::rxe_send_wr__bindgen_ty_2__bindgen_ty_3 {
        address = remote_addr,
        compare_or_add = compare_add,
        swap = swap,
        key = rkey,
    }
}
same_fields! {
    abi::DatagramArguments, c::rxe_send_wr__bindgen_ty_2__bindgen_ty_4 {
        qpn = remote_qpn,
        qkey = remote_qkey,
        ah = ah_num,
    }
}
same_layout! {
    abi::BindArguments, c::rxe_send_wr__bindgen_ty_2__bindgen_ty_5 {
        address = addr,
        length = length,
        mr_lkey = mr_lkey,
        mw_rkey = mw_rkey,
        key = rkey,
        access = access,
    }
}

// `rdma/ib_user_verbs.h` and `rdma/ib_user_ioctl_verbs.h`. Where those lack a value, the kernel's
// own in `rdma/ib_verbs.h` is the one that userspace has too.

same_layout! {
    abi::Completion, c::ib_uverbs_wc {
        id = wr_id,
        status = status,
        opcode = opcode,
        vendor_error = vendor_err,
        length = byte_len,
        ex = ex,
        qpn = qp_num,
        source_qpn = src_qp,
        flags = wc_flags,
        pkey_index = pkey_index,
        source_lid = slid,
        service_level = sl,
        path_bits = dlid_path_bits,
        port = port_num,
    }
}

same_values! {
    <Rxe as Driver>::ID => RDMA_DRIVER_RXE,

    opcode::WRITE => IB_UVERBS_WR_RDMA_WRITE,
    opcode::WRITE_WITH_IMMEDIATE => IB_UVERBS_WR_RDMA_WRITE_WITH_IMM,
    opcode::SEND => IB_UVERBS_WR_SEND,
    opcode::SEND_WITH_IMMEDIATE => IB_UVERBS_WR_SEND_WITH_IMM,
    opcode::READ => IB_UVERBS_WR_RDMA_READ,
    opcode::COMPARE_SWAP => IB_UVERBS_WR_ATOMIC_CMP_AND_SWP,
    opcode::FETCH_ADD => IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD,
    opcode::INVALIDATE => IB_UVERBS_WR_LOCAL_INV,
    opcode::BIND => IB_UVERBS_WR_BIND_MW,
    opcode::SEND_WITH_INVALIDATE => IB_UVERBS_WR_SEND_WITH_INV,
    opcode::FLUSH => IB_UVERBS_WR_FLUSH,
    opcode::ATOMIC_WRITE => IB_UVERBS_WR_ATOMIC_WRITE,

    send_flag::FENCE => IB_SEND_FENCE,
    send_flag::SIGNALED => IB_SEND_SIGNALED,
    send_flag::SOLICITED => IB_SEND_SOLICITED,
    send_flag::INLINE => IB_SEND_INLINE,

    Access::LOCAL_WRITE.0 => IB_UVERBS_ACCESS_LOCAL_WRITE,
    Access::REMOTE_WRITE.0 => IB_UVERBS_ACCESS_REMOTE_WRITE,
    Access::REMOTE_READ.0 => IB_UVERBS_ACCESS_REMOTE_READ,
    Access::REMOTE_ATOMIC.0 => IB_UVERBS_ACCESS_REMOTE_ATOMIC,
    Access::BIND.0 => IB_UVERBS_ACCESS_MW_BIND,
    Access::ZERO_BASED.0 => IB_UVERBS_ACCESS_ZERO_BASED,
    Access::FLUSH_GLOBAL.0 => IB_UVERBS_ACCESS_FLUSH_GLOBAL,
    Access::FLUSH_PERSISTENT.0 => IB_UVERBS_ACCESS_FLUSH_PERSISTENT,

    Opcode::Send => IB_UVERBS_WC_SEND,
    Opcode::Write => IB_UVERBS_WC_RDMA_WRITE,
    Opcode::Read => IB_UVERBS_WC_RDMA_READ,
    Opcode::CompareSwap => IB_UVERBS_WC_COMP_SWAP,
    Opcode::FetchAdd => IB_UVERBS_WC_FETCH_ADD,
    Opcode::BindMw => IB_UVERBS_WC_BIND_MW,
    Opcode::LocalInv => IB_UVERBS_WC_LOCAL_INV,
    Opcode::Flush => IB_UVERBS_WC_FLUSH,
    Opcode::AtomicWrite => IB_UVERBS_WC_ATOMIC_WRITE,

    abi::Completion::GRH => IB_WC_GRH,
    abi::Completion::WITH_IMMEDIATE => IB_WC_WITH_IMM,

    Status::Success => IB_WC_SUCCESS,
    Status::LocalLength => IB_WC_LOC_LEN_ERR,
    Status::LocalOperation => IB_WC_LOC_QP_OP_ERR,
    Status::LocalProtection => IB_WC_LOC_PROT_ERR,
    Status::Flushed => IB_WC_WR_FLUSH_ERR,
    Status::MwBind => IB_WC_MW_BIND_ERR,
    Status::BadResponse => IB_WC_BAD_RESP_ERR,
    Status::LocalAccess => IB_WC_LOC_ACCESS_ERR,
    Status::RemoteInvalidRequest => IB_WC_REM_INV_REQ_ERR,
    Status::RemoteAccess => IB_WC_REM_ACCESS_ERR,
    Status::RemoteOperation => IB_WC_REM_OP_ERR,
    Status::RetryExceeded => IB_WC_RETRY_EXC_ERR,
    Status::RnrRetryExceeded => IB_WC_RNR_RETRY_EXC_ERR,
}

// `rdma/rxedv_user_ioctl.h`: the direct verbs.

same_layout! { EngineMask, c::rxedv_engines {} }
static_assert!(align_of::<EngineMask>() == align_of::<c::rxedv_engines>());
same_layout! {
    direct::QueryDevice, c::rxedv_device_response {
        engines = engines,
        fetch_add = fetch_add,
        swap = swap,
        compare_swap = compare_swap,
    }
}
same_layout! {
    direct::QueryPd, c::rxedv_pd_response {
        engines = engines,
        sends = sq_flags,
        receives = rq_flags,
    }
}
same_layout! { direct::SetPlacement, c::rxedv_placement_request { queue = queue, flags = flags } }
same_layout! {
    direct::QueryQp, c::rxedv_qp_response {
        engine = engine,
        send_flags = sq_flags,
        send_node = sq_node,
        receive_flags = rq_flags,
        receive_node = rq_node,
    }
}

const fn method_id<M: Method<Rxe>>() -> u16 {
    method::DRIVER_NS | M::NUMBER
}

same_values! {
    method::HANDLE => RXEDV_ATTR_HANDLE,
    method::REQUEST => RXEDV_ATTR_REQUEST,
    method::RESPONSE => RXEDV_ATTR_RESPONSE,

    method_id::<direct::QueryDevice>() => RXEDV_METHOD_DEVICE_QUERY,
    method_id::<direct::QueryPd>() => RXEDV_METHOD_PD_QUERY,
    method_id::<direct::SetEngines>() => RXEDV_METHOD_PD_SET_ENGINES,
    method_id::<direct::SetPlacement>() => RXEDV_METHOD_PD_SET_PLACEMENT,
    method_id::<direct::QueryQp>() => RXEDV_METHOD_QP_QUERY,

    direct::SetPlacement::SEND => RXEDV_QUEUE_SEND,
    direct::SetPlacement::RECEIVE => RXEDV_QUEUE_RECEIVE,

    Flags::ENABLE.bits() => RXEDV_PLACE_ENABLE,
    Flags::EXPRESS.bits() => RXEDV_PLACE_EXPRESS,
    Flags::REQUIRE.bits() => RXEDV_PLACE_REQUIRE,
}

// The same header: faults on demand, and recent failures.

same_layout! { inject::TargetName, c::rxedv_target { kind = kind, number = number } }
same_layout! {
    Fault, c::rxedv_fault {
        kind = kind, which = which, when = when, amount = amount, time = time_ns
    }
}
same_layout! {
    inject::Inject, c::rxedv_inject_request { target = target, seed = seed, faults = faults }
}
same_layout! {
    inject::NextRule, c::rxedv_rule {
        id = id,
        flags = flags,
        target = target,
        seed = seed,
        occasions = occasions,
        hits = hits,
        fault = fault,
    }
}
same_layout! { why::NextFailure, c::rxedv_failure_request { after = after, flags = flags } }
same_layout! {
    why::Report, c::rxedv_failure {
        sequence = sequence,
        time = time_ns,
        wr_id = wr_id,
        status = status,
        error = error,
        qpn = qp_num,
        pid = pid,
        process = process,
        rule = rule,
        message = message,
    }
}

same_values! {
    method_id::<inject::Inject>() => RXEDV_METHOD_DEVICE_INJECT,
    method_id::<inject::Clear>() => RXEDV_METHOD_DEVICE_CLEAR,
    method_id::<inject::NextRule>() => RXEDV_METHOD_DEVICE_NEXT_RULE,
    method_id::<why::NextFailure>() => RXEDV_METHOD_DEVICE_NEXT_FAILURE,

    inject::TargetName::DEVICE => RXEDV_TARGET_DEVICE,
    inject::TargetName::PROCESS => RXEDV_TARGET_PROCESS,
    inject::TargetName::QP => RXEDV_TARGET_QP,
    inject::NextRule::OVER => RXEDV_RULE_OVER,
    why::NextFailure::OWN => RXEDV_FAILURE_OWN,

    Kind::Drop => RXEDV_FAULT_DROP,
    Kind::Duplicate => RXEDV_FAULT_DUPLICATE,
    Kind::Corrupt => RXEDV_FAULT_CORRUPT,
    Kind::Reorder => RXEDV_FAULT_REORDER,
    Kind::Delay => RXEDV_FAULT_DELAY,
    Kind::Rnr => RXEDV_FAULT_RNR,
    Kind::RemoteAccess => RXEDV_FAULT_REMOTE_ACCESS,
    Kind::InvalidRequest => RXEDV_FAULT_INVALID_REQUEST,
    Kind::RemoteOperation => RXEDV_FAULT_REMOTE_OPERATION,
    Kind::QpFatal => RXEDV_FAULT_QP_FATAL,
    Kind::CqOverrun => RXEDV_FAULT_CQ_OVERRUN,
    Kind::PortDown => RXEDV_FAULT_PORT_DOWN,
    Kind::DeviceFatal => RXEDV_FAULT_DEVICE_FATAL,
    Kind::NoMemory => RXEDV_FAULT_NO_MEMORY,
    Kind::LateFetch => RXEDV_FAULT_LATE_FETCH,

    When::AtOnce => RXEDV_WHEN_AT_ONCE,
    When::Share => RXEDV_WHEN_SHARE,
    When::Nth => RXEDV_WHEN_NTH,

    Fault::SENT => RXEDV_WHICH_SENT,
    Fault::RECEIVED => RXEDV_WHICH_RECEIVED,
    Fault::ALL_OBJECTS => RXEDV_OBJECT_ALL,
    1 << Object::Pd as u32 => RXEDV_OBJECT_PD,
    1 << Object::Ah as u32 => RXEDV_OBJECT_AH,
    1 << Object::Cq as u32 => RXEDV_OBJECT_CQ,
    1 << Object::Srq as u32 => RXEDV_OBJECT_SRQ,
    1 << Object::Qp as u32 => RXEDV_OBJECT_QP,
    1 << Object::Mr as u32 => RXEDV_OBJECT_MR,
    1 << Object::Mw as u32 => RXEDV_OBJECT_MW,
}
