// SPDX-License-Identifier: GPL-2.0

//! A device's only port: its attributes, its GIDs and its management datagrams (MADs).

use core::net::Ipv6Addr;

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    device::{
        self,
        Operations as _, //
    },
    object::errno,
    verb::Call,
    Driver,
};
use crate::{
    compat::casts,
    net::NetDevice,
    require, //
};

/// The number of the port.
pub const NUMBER: u32 = 1;

/// The attributes of a port that only its driver knows.
pub struct Attributes {
    /// The largest path MTU that the interface carries, an `enum ib_mtu`.
    pub mtu: u8,
    /// Whether it is down even if its interface is up.
    pub forced_down: bool,
    /// The packets dropped for their P_Key.
    pub bad_pkeys: u32,
    /// The packets dropped for their Q_Key.
    pub bad_qkeys: u32,
}

/// The callbacks of a port.
pub trait Operations {
    /// Returns its attributes.
    fn attributes(&self) -> Attributes;

    /// Called once the device has been registered.
    fn registered(&self);

    /// Called when the state or MTU of the interface may have changed. May run under the RTNL.
    fn netdev_changed(&self, netdev: &NetDevice);

    /// Called when the interface is being unregistered, before the device is. Runs under the RTNL,
    /// perhaps more than once.
    fn netdev_unregistering(&self);

    /// Called when the interface has a new address for which ib_core adds no GID until
    /// [`super::gids::rescan`] is called. Any context.
    fn gid_rescan_needed(&self);

    /// Adds a GID, which is an address of `netdev`: the port's interface, or one stacked on it. May
    /// run under the RTNL.
    fn add_gid(&self, index: u16, address: Ipv6Addr, netdev: &NetDevice) -> Result;

    /// Removes a GID, and drops any reference to its interface. May run under the RTNL.
    fn del_gid(&self, index: u16);

    /// Answers a Get of the performance management agent (PMA): fills in the zeroed `data` of
    /// `attribute`, and returns whether that attribute is supported.
    fn get_pma_attribute(&self, attribute: u16, data: &mut [u8; 192]) -> bool;
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.query_port = Some(query::<D>);
    ops.get_port_immutable = Some(immutable::<D>);
    ops.get_link_layer = Some(link_layer);
    ops.query_pkey = Some(pkey::<D>);
    ops.add_gid = Some(add_gid::<D>);
    ops.del_gid = Some(del_gid::<D>);
    ops.process_mad = Some(process_mad::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `query_port`.
unsafe extern "C" fn query<D: Driver>(
    device: *mut sys::ib_device,
    port: u32,
    out: *mut sys::ib_port_attr,
) -> c_int {
    // SAFETY: ib_core passes a live device.
    let call = unsafe { Call::<D>::on_device("query_port", device, false) };
    call.run(|| {
        let own = call.device.attributes();
        // SAFETY: As above.
        let netdev = unsafe { device::netdev(device) }?;
        let (state, physical) = match netdev.is_up() && !own.forced_down {
            true => (
                sys::IB_PORT_ACTIVE,
                casts::u32_into_u8::<{ sys::IB_PORT_PHYS_STATE_LINK_UP }>(),
            ),
            false => (
                sys::IB_PORT_DOWN,
                casts::u32_into_u8::<{ sys::IB_PORT_PHYS_STATE_DISABLED }>(),
            ),
        };
        let mut attributes = sys::ib_port_attr {
            state,
            phys_state: physical,
            max_mtu: sys::IB_MTU_4096,
            active_mtu: own.mtu.into(),
            phys_mtu: netdev.mtu(),
            gid_tbl_len: D::Device::LIMITS.gid_tbl_len.into(),
            port_cap_flags: sys::IB_PORT_CM_SUP,
            max_msg_sz: D::Device::LIMITS.max_msg_sz,
            bad_pkey_cntr: own.bad_pkeys,
            qkey_viol_cntr: own.bad_qkeys,
            pkey_tbl_len: 1,
            max_vl_num: 1,
            active_width: casts::u32_into_u8::<{ sys::IB_WIDTH_1X }>(),
            active_speed: casts::u32_into_u16::<{ sys::IB_SPEED_SDR }>(),
            ..Default::default()
        };
        attributes.set_ip_gids(1);
        // `ib_get_eth_speed` logs a warning for an interface that reports no speed.
        if netdev.reports_speed() {
            // SAFETY: The device is alive, and a query may sleep. A failure changes nothing.
            unsafe {
                sys::ib_get_eth_speed(
                    device,
                    port,
                    &mut attributes.active_speed,
                    &mut attributes.active_width,
                )
            };
        }
        // SAFETY: ib_core passes room for the attributes.
        unsafe { out.write(attributes) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `get_port_immutable`.
unsafe extern "C" fn immutable<D: Driver>(
    _: *mut sys::ib_device,
    _: u32,
    out: *mut sys::ib_port_immutable,
) -> c_int {
    let attributes = sys::ib_port_immutable {
        pkey_tbl_len: 1,
        gid_tbl_len: D::Device::LIMITS.gid_tbl_len.into(),
        core_cap_flags: sys::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: sys::IB_MGMT_MAD_SIZE,
    };
    // SAFETY: ib_core passes room for the attributes.
    unsafe { out.write(attributes) };
    0
}

extern "C" fn link_layer(_: *mut sys::ib_device, _: u32) -> sys::rdma_link_layer {
    sys::rdma_link_layer::IB_LINK_LAYER_ETHERNET
}

/// # Safety
///
/// Only ib_core may call this, as `query_pkey`.
unsafe extern "C" fn pkey<D: Driver>(
    device: *mut sys::ib_device,
    _: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    // SAFETY: ib_core passes a live device.
    unsafe { Call::<D>::on_device("query_pkey", device, false) }.run(|| {
        require!(
            index == 0,
            EINVAL,
            "attr_value",
            "the index is {index}, and there is only 0",
            index
        );
        // SAFETY: ib_core passes room for the key.
        unsafe { out.write(u16::MAX) };
        Ok(())
    })
}

/// Returns the address in `gid`.
pub(super) fn gid_to_ip(gid: &sys::ib_gid) -> Ipv6Addr {
    // SAFETY: Any bytes are a GID.
    unsafe { gid.raw }.into()
}

/// # Safety
///
/// Only ib_core may call this, as `add_gid`.
unsafe extern "C" fn add_gid<D: Driver>(
    gid: *const sys::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: ib_core passes a valid entry, which nobody else has yet.
    let gid = unsafe { &*gid };
    // SAFETY: Its device is alive.
    let device = unsafe { device::state::<D>(gid.device) };
    // SAFETY: On a RoCE port ib_core adds no entry without an interface, and holds that.
    let netdev = unsafe { NetDevice::from_raw(gid.ndev) };
    errno(|| device.add_gid(gid.index, gid_to_ip(&gid.gid), netdev))
}

/// # Safety
///
/// Only ib_core may call this, as `del_gid`.
unsafe extern "C" fn del_gid<D: Driver>(
    gid: *const sys::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: ib_core passes a valid entry, whose device and index are constant.
    let (device, index) = unsafe { ((*gid).device, (*gid).index) };
    // SAFETY: Its device is alive.
    unsafe { device::state::<D>(device) }.del_gid(index);
    0
}

/// # Safety
///
/// Only ib_core may call this, as `process_mad`.
unsafe extern "C" fn process_mad<D: Driver>(
    device: *mut sys::ib_device,
    _: c_int,
    _: u32,
    _: *const sys::ib_wc,
    _: *const sys::ib_grh,
    request: *const sys::ib_mad,
    reply: *mut sys::ib_mad,
    _: *mut usize,
    _: *mut u16,
) -> c_int {
    // SAFETY: ib_core passes a whole datagram.
    let mut header = unsafe { (*request).mad_hdr };
    if u32::from(header.mgmt_class) != sys::IB_MGMT_CLASS_PERF_MGMT
        || u32::from(header.method) != sys::IB_MGMT_METHOD_GET
    {
        return sys::IB_MAD_RESULT_SUCCESS as c_int;
    }
    // The MAD's data. In `struct ib_pma_mad` the attribute's 192 bytes follow 40 reserved ones.
    let mut data = [0; 232];
    // SAFETY: ib_core passes a live device.
    let device = unsafe { device::state::<D>(device) };
    if !data
        .last_chunk_mut()
        .is_some_and(|data| device.get_pma_attribute(u16::from_be(header.attr_id), data))
    {
        return sys::IB_MAD_RESULT_FAILURE as c_int;
    }
    (header.method, header.status) = (casts::u32_into_u8::<{ sys::IB_MGMT_METHOD_GET_RESP }>(), 0);
    // SAFETY: ib_core passes room for a whole datagram.
    unsafe {
        reply.write(sys::ib_mad {
            mad_hdr: header,
            data,
        })
    };
    (sys::IB_MAD_RESULT_SUCCESS | sys::IB_MAD_RESULT_REPLY) as c_int
}
