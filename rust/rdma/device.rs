// SPDX-License-Identifier: GPL-2.0

//! Devices: their registration, and the callbacks that concern a whole device.

mod attributes;

use core::ptr::NonNull;

pub use attributes::{
    AtomicCap,
    Capabilities,
    DeviceCap,
    Limits,
    OdpCap,
    OdpCaps, //
};
use kernel::{
    alloc::AllocError,
    error::to_result,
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
    link,
    method::Methods,
    mmap,
    mr,
    mw,
    object::Object,
    pd,
    port,
    qp,
    srq,
    sysfs,
    verb::Call,
    Driver,
    Verb, //
};
use crate::{
    compat::{
        casts,
        EOPNOTSUPP, //
    },
    net::NetDevice,
    refusal::Refusal,
    refuse, require,
};

/// The attributes and callbacks of a device, apart from those of its port and its objects.
pub trait Operations: Send + Sync + Sized + 'static {
    /// Its limits.
    const LIMITS: Limits;
    /// Its capabilities.
    const CAPABILITIES: Capabilities;
    /// Its initial node description.
    const DESCRIPTION: &'static CStr;
    /// What it reports as its firmware version: a name, and a major, minor and patch number.
    const FIRMWARE: (&'static CStr, [u16; 3]);
    /// The names of its counters.
    const COUNTERS: &'static [&'static CStr];
    /// The driver's own files in its sysfs directory.
    const SYSFS_ATTRS: &'static [SysfsAttr<Self>];

    /// Returns the counter at `index` in [`Self::COUNTERS`], without the counts of QPs that are
    /// bound to a counter set. ib_core adds those.
    fn counter(&self, index: usize) -> u64;

    /// Called when a verb is refused, in the context of that verb.
    fn refused(&self, verb: Verb, refusal: Refusal);
}

/// An asynchronous event of a whole device or of its port, from `enum ib_event_type`.
#[derive(Clone, Copy)]
#[repr(u32)]
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum Event {
    DeviceFatal = sys::IB_EVENT_DEVICE_FATAL,
    PortActive = sys::IB_EVENT_PORT_ACTIVE,
    PortError = sys::IB_EVENT_PORT_ERR,
}

/// Raises `event` on the device of `netdev`, if that has one of ours. Any context.
pub fn raise<D: Driver>(netdev: &NetDevice, event: Event) {
    link::with_device::<D, _>(netdev, |device| {
        let mut event = sys::ib_event {
            device,
            event: event as u32,
            ..Default::default()
        };
        event.element.port_num = port::NUMBER;
        // SAFETY: The device is registered, and its removal waits for the events that are queued.
        unsafe { sys::ib_dispatch_event(&event) };
    });
}

/// A file in a device's sysfs directory.
pub enum SysfsAttr<T> {
    /// A read-only one that holds the name of the device's network interface.
    NetdevName {
        /// The file's name.
        name: &'static CStr,
    },
    /// One that holds a boolean, which root can write.
    Bool {
        /// The file's name.
        name: &'static CStr,
        /// Finds the boolean in the driver's device.
        value: fn(&T) -> &Atomic<bool>,
        /// The words for false and true, if they are not those of `kstrtobool`.
        words: Option<[&'static CStr; 2]>,
    },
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
pub(super) unsafe fn netdev(device: *mut sys::ib_device) -> Result<ARef<NetDevice>, Refusal> {
    // SAFETY: Guaranteed by the caller.
    let netdev = NonNull::new(unsafe { sys::ib_device_get_netdev(device, port::NUMBER) });
    let gone = || {
        refuse!(
            ENODEV,
            "interface",
            "the device's network interface has been removed"
        )
    };
    let netdev = netdev.ok_or_else(gone)?;
    // SAFETY: The call took a reference.
    Ok(unsafe { ARef::from_raw(netdev.cast()) })
}

/// The tables that all of a driver's `ib_device`s point to.
pub(super) struct Tables<D> {
    counters: Descriptions,
    files: sysfs::Files,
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
        .ok_or(AllocError)?
        .as_ptr();
    // SAFETY: Just allocated with that size.
    unsafe { Slot::<D>::fill(raw, state) };
    // SAFETY: Nobody else has the device yet.
    let device = unsafe { &mut *raw };
    init_fields::<D>(device, netdev);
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
fn init_fields<D: Driver>(device: &mut sys::ib_device, netdev: &NetDevice) {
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
    device.local_dma_lkey = D::LOCAL_DMA_LKEY;
    device.name_assign_type = sys::RDMA_NAME_ASSIGN_TYPE_USER;
    // `POST_SEND` is for `qp::Operations::ring_doorbell`.
    device.uverbs_cmd_mask |=
        1 << sys::IB_USER_VERBS_CMD_POST_SEND | 1 << sys::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
}

fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.driver_id = D::ID;
    ops.uverbs_abi_ver = D::ABI_VERSION;
    ops.dealloc_driver = Some(dealloc::<D>);
    ops.query_device = Some(query::<D>);
    ops.modify_device = Some(modify::<D>);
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
    let mut attributes = attributes::emit(&D::Device::LIMITS, &D::Device::CAPABILITIES);
    let (_, [major, minor, patch]) = D::Device::FIRMWARE;
    attributes.fw_ver = u64::from(major) << 32 | u64::from(minor) << 16 | u64::from(patch);
    // SAFETY: The device is alive, and the field is constant.
    attributes.sys_image_guid = unsafe { (*device).node_guid };
    // SAFETY: ib_core passes room for the attributes.
    unsafe { out.write(attributes) };
    0
}

/// # Safety
///
/// Only ib_core may call this, as `modify_device`.
unsafe extern "C" fn modify<D: Driver>(
    device: *mut sys::ib_device,
    mask: c_int,
    change: *mut sys::ib_device_modify,
) -> c_int {
    // SAFETY: ib_core passes a live device.
    unsafe { Call::<D>::on_device("modify_device", device, false) }.run(|| {
        require!(
            mask.unsigned_abs() == sys::IB_DEVICE_MODIFY_NODE_DESC,
            EOPNOTSUPP,
            "attr_mask",
            "only the node description can be changed",
        );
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
