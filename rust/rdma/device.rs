// SPDX-License-Identifier: GPL-2.0

//! Devices: registration, attributes and counters.

use core::ptr::NonNull;

use kernel::{
    error::to_result,
    num::casts,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::Atomic, //
    },
};
use rdma_sys as sys;

use super::{
    ah,
    counters::Descriptions,
    cq,
    method::Methods,
    mmap,
    mr,
    mw,
    object::{
        errno,
        Object, //
    },
    pd,
    port,
    qp,
    srq,
    sysfs,
    umem::Umem,
    wr,
    Driver, //
};
use crate::net::NetDevice;

/// The most that a device has of each thing.
#[expect(missing_docs, reason = "the attributes of the verbs interface")]
pub struct Limits {
    pub pds: u32,
    pub ahs: u32,
    pub cqs: u32,
    pub srqs: u32,
    pub qps: u32,
    pub mrs: u32,
    pub mws: u32,
    pub cq_entries: u32,
    pub queue_entries: u32,
    pub sges: u32,
    pub reads: u8,
    pub extents: u32,
    pub groups: u32,
    pub group_members: u32,
    pub gids: u16,
    pub message: u32,
    /// The code of the shortest ACK timeout that suits it as a responder.
    pub ack_delay: u8,
}

/// The attributes and callbacks of a device, apart from those of its port and its objects.
///
/// It must have all that this module advertises for it: atomics that are coherent with the CPU's,
/// fast registration with gaps, both types of windows, on-demand paging, FLUSH to global
/// visibility, ATOMIC_WRITE, CQ moderation and SRQ resizing.
pub trait Operations: Send + Sync + 'static {
    /// Its limits.
    const LIMITS: Limits;
    /// Its description.
    const DESCRIPTION: &'static CStr;
    /// What it reports as its firmware version: a name, and a major, minor and patch number.
    const FIRMWARE: (&'static CStr, [u16; 3]);
    /// The names of its counters.
    const COUNTERS: &'static [&'static CStr];

    /// Returns the counter at `index` in [`Self::COUNTERS`], without the counts of QPs that are
    /// bound to a counter set. ib_core adds those.
    fn counter(&self, index: usize) -> u64;

    /// Returns what is behind a switch's sysfs file.
    fn switch(&self, switch: Switch) -> &Atomic<bool>;
}

/// A file in a device's sysfs folder that turns something on or off.
#[derive(Clone, Copy)]
pub enum Switch {
    /// `tx_batching`
    TxBatching,
    /// `doorbell_batching`
    DoorbellBatching,
}

type Slot<D> = Object<sys::ib_device, <D as Driver>::Device>;

/// # Safety
///
/// `device` must be one of `D`'s, and not be deallocated within `'a`.
#[inline]
pub(super) unsafe fn state<'a, D: Driver>(device: *mut sys::ib_device) -> &'a D::Device {
    // SAFETY: `register` filled it.
    unsafe { Slot::<D>::get(device) }
}

/// # Safety
///
/// `device` must be alive.
pub(super) unsafe fn netdev(device: *mut sys::ib_device) -> Result<ARef<NetDevice>> {
    // SAFETY: Guaranteed by the caller.
    let netdev = NonNull::new(unsafe { sys::ib_device_get_netdev(device, port::NUMBER) });
    // SAFETY: The call took a reference.
    Ok(unsafe { ARef::from_raw(netdev.ok_or(ENODEV)?.cast()) })
}

/// The tables that all of a driver's `ib_device`s point to.
pub(super) struct Tables<D> {
    counters: Descriptions,
    files: Pin<KBox<sysfs::Files>>,
    methods: Methods<D>,
}

impl<D: Driver> Tables<D> {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            counters: Descriptions::new::<D>()?,
            files: sysfs::Files::new::<D>()?,
            methods: Methods::new()?,
        })
    }
}

/// # Safety
///
/// `name` must be a C string. `tables` must be `D`'s only ones, and outlive the device.
pub(super) unsafe fn register<D: Driver>(
    state: D::Device,
    name: *const c_char,
    netdev: &NetDevice,
    module: &'static ThisModule,
    tables: &Tables<D>,
) -> Result {
    let net = netdev.hold_net()?;
    // SAFETY: The size is at least that of an `ib_device`, and the namespace is held.
    let raw = NonNull::new(unsafe { sys::_ib_alloc_device(Slot::<D>::SIZE, net.as_raw()) })
        .ok_or(ENOMEM)?
        .as_ptr();
    // SAFETY: Just allocated with that size.
    unsafe { Slot::<D>::fill(raw, state) };
    // SAFETY: Nobody else has the device yet.
    let device = unsafe { &mut *raw };
    describe::<D>(device, netdev);
    install::<D>(&mut device.ops);
    // SAFETY: Guaranteed by the caller.
    unsafe { tables.counters.install::<D>(&mut device.ops) };
    device.driver_def = tables.methods.list();
    device.ops.owner = module.as_ptr().cast();
    device.ops.device_group = tables.files.group();

    // SAFETY: Both are alive, and the device has that port.
    to_result(unsafe { sys::ib_device_set_netdev(raw, netdev.as_raw(), port::NUMBER) })
        .and_then(|()| {
            // SAFETY: The device is complete. With no DMA device, DMA addresses are virtual ones.
            to_result(unsafe { sys::ib_register_device(raw, name, core::ptr::null_mut()) })
        })
        // SAFETY: The device is not registered. This calls `dealloc`.
        .inspect_err(|_| unsafe { sys::ib_dealloc_device(raw) })
}

/// Sets the constant fields of `device`. The node GUID is the EUI-64 form of the interface's MAC
/// address, or of a random local one if it has none.
fn describe<D: Driver>(device: &mut sys::ib_device, netdev: &NetDevice) {
    let [a, b, c, d, e, f] = netdev
        .mac()
        .filter(|mac| *mac != [0; 6])
        .unwrap_or_else(|| {
            let ([a, b, c, d], [e, f, ..]) = (
                crate::random::next_u32().to_ne_bytes(),
                crate::random::next_u32().to_ne_bytes(),
            );
            [a & !1 | 2, b, c, d, e, f]
        });
    device.node_guid = u64::from_ne_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
    for (place, byte) in device
        .node_desc
        .iter_mut()
        .zip(D::Device::DESCRIPTION.to_bytes())
    {
        *place = *byte;
    }
    device.node_type = casts::u32_into_u8::<{ sys::RDMA_NODE_IB_CA }>();
    device.phys_port_cnt = 1;
    device.num_comp_vectors = kernel::cpu::nr_cpu_ids().try_into().unwrap_or(1);
    device.local_dma_lkey = wr::DMA_KEY;
    device.name_assign_type = sys::RDMA_NAME_ASSIGN_TYPE_USER;
    device.uverbs_cmd_mask |=
        1 << sys::IB_USER_VERBS_CMD_POST_SEND | 1 << sys::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
}

fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.driver_id = D::ID;
    ops.uverbs_abi_ver = D::ABI_VERSION;
    ops.dealloc_driver = Some(dealloc::<D>);
    ops.query_device = Some(query::<D>);
    ops.modify_device = Some(modify);
    ops.get_dev_fw_str = Some(firmware::<D>);

    port::install::<D>(ops);
    mmap::install(ops);
    pd::install::<D>(ops);
    ah::install::<D>(ops);
    cq::install::<D>(ops);
    srq::install::<D>(ops);
    qp::install::<D>(ops);
    mr::install::<D>(ops);
    mw::install::<D>(ops);
}

/// # Safety
///
/// Only ib_core may call this, as `dealloc_driver`.
unsafe extern "C" fn dealloc<D: Driver>(device: *mut sys::ib_device) {
    // SAFETY: This is the last call on a device that `register` filled.
    drop(unsafe { Slot::<D>::take(device) });
}

/// # Safety
///
/// Only ib_core may call this, as `query_device`.
unsafe extern "C" fn query<D: Driver>(
    device: *mut sys::ib_device,
    out: *mut sys::ib_device_attr,
    _: *mut sys::ib_udata,
) -> c_int {
    let (limits, (_, [major, minor, patch])) = (D::Device::LIMITS, D::Device::FIRMWARE);
    let mut attributes = sys::ib_device_attr {
        fw_ver: u64::from(major) << 32 | u64::from(minor) << 16 | u64::from(patch),
        // SAFETY: The device is alive, and the field is constant.
        sys_image_guid: unsafe { (*device).node_guid },
        // No IEEE vendor has this ID.
        vendor_id: 0xff_ffff,
        max_mr_size: Umem::MAX_SIZE as u64,
        page_size_cap: 0xffff_f000,
        device_cap_flags: (sys::IB_DEVICE_BAD_PKEY_CNTR
            | sys::IB_DEVICE_BAD_QKEY_CNTR
            | sys::IB_DEVICE_CURR_QP_STATE_MOD
            | sys::IB_DEVICE_PORT_ACTIVE_EVENT
            | sys::IB_DEVICE_SYS_IMAGE_GUID
            | sys::IB_DEVICE_RC_RNR_NAK_GEN
            | sys::IB_DEVICE_SRQ_RESIZE
            | sys::IB_DEVICE_MEM_WINDOW
            | sys::IB_DEVICE_MEM_WINDOW_TYPE_2B
            | sys::IB_DEVICE_MEM_MGT_EXTENSIONS
            | sys::IB_DEVICE_FLUSH_GLOBAL
            | sys::IB_DEVICE_ATOMIC_WRITE) as u64,
        kernel_cap_flags: (sys::IBK_LOCAL_DMA_LKEY
            | sys::IBK_SG_GAPS_REG
            | sys::IBK_ALLOW_USER_UNREG
            | sys::IBK_ON_DEMAND_PAGING)
            .into(),
        atomic_cap: sys::IB_ATOMIC_GLOB,
        max_pd: limits.pds,
        max_ah: limits.ahs,
        max_cq: limits.cqs,
        max_cqe: limits.cq_entries,
        max_srq: limits.srqs,
        max_srq_wr: limits.queue_entries,
        max_srq_sge: limits.sges,
        max_qp: limits.qps,
        max_qp_wr: limits.queue_entries,
        max_send_sge: limits.sges,
        max_recv_sge: limits.sges,
        max_sge_rd: limits.sges,
        max_qp_rd_atom: limits.reads.into(),
        max_qp_init_rd_atom: limits.reads.into(),
        max_res_rd_atom: limits.qps.saturating_mul(limits.reads.into()),
        max_mr: limits.mrs,
        max_mw: limits.mws,
        max_fast_reg_page_list_len: limits.extents,
        max_mcast_grp: limits.groups,
        max_mcast_qp_attach: limits.group_members,
        max_total_mcast_qp_attach: limits.groups.saturating_mul(limits.group_members),
        max_pkeys: 1,
        local_ca_ack_delay: limits.ack_delay,
        ..Default::default()
    };
    let datagrams =
        sys::IB_ODP_SUPPORT_SEND | sys::IB_ODP_SUPPORT_RECV | sys::IB_ODP_SUPPORT_SRQ_RECV;
    let paging = &mut attributes.odp_caps;
    paging.general_caps = (sys::IB_ODP_SUPPORT | sys::IB_ODP_SUPPORT_IMPLICIT).into();
    paging.per_transport_caps.ud_odp_caps = datagrams;
    paging.per_transport_caps.uc_odp_caps = datagrams | sys::IB_ODP_SUPPORT_WRITE;
    paging.per_transport_caps.rc_odp_caps = datagrams
        | sys::IB_ODP_SUPPORT_WRITE
        | sys::IB_ODP_SUPPORT_READ
        | sys::IB_ODP_SUPPORT_ATOMIC
        | sys::IB_ODP_SUPPORT_FLUSH
        | sys::IB_ODP_SUPPORT_ATOMIC_WRITE;
    attributes.cq_caps.max_cq_moderation_count = u16::MAX;
    attributes.cq_caps.max_cq_moderation_period = u16::MAX;
    // SAFETY: ib_core passes room for the attributes.
    unsafe { out.write(attributes) };
    0
}

/// # Safety
///
/// Only ib_core may call this, as `modify_device`.
unsafe extern "C" fn modify(
    device: *mut sys::ib_device,
    mask: c_int,
    change: *mut sys::ib_device_modify,
) -> c_int {
    errno(|| {
        if mask.unsigned_abs() != sys::IB_DEVICE_MODIFY_NODE_DESC {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: ib_core passes a valid change.
        let description = unsafe { (*change).node_desc };
        // SAFETY: The device is alive. Readers of the description accept a torn one.
        unsafe { (&raw mut (*device).node_desc).write_volatile(description) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `get_dev_fw_str`.
unsafe extern "C" fn firmware<D: Driver>(_: *mut sys::ib_device, out: *mut c_char) {
    let (name, version) = D::Device::FIRMWARE;
    let [major, minor, patch] = version.map(c_uint::from);
    let (size, format) = (
        sys::IB_FW_VERSION_NAME_MAX as usize,
        c"%u.%u.%u-%s".as_char_ptr(),
    );
    // SAFETY: ib_core passes a buffer of that size, and the arguments suit the format.
    unsafe { sys::snprintf(out, size, format, major, minor, patch, name.as_char_ptr()) };
}
