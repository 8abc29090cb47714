// SPDX-License-Identifier: GPL-2.0

//! Address vectors and address handles (AHs).

use core::net::Ipv6Addr;

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    object::Object,
    pd,
    port,
    udata::Udata,
    verb::Call,
    Driver, //
};
use crate::{
    compat::casts,
    refusal::Refusal,
    require, //
};

/// An address vector, `struct rdma_ah_attr`. IPv4 addresses are in their IPv6-mapped form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AddressVector {
    /// The source GID.
    pub source: Ipv6Addr,
    /// The destination GID, of a peer or a multicast group.
    pub destination: Ipv6Addr,
    /// The flow label.
    pub flow_label: u32,
    /// The index of the source GID in the port's table.
    pub source_index: u16,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
    static_rate: u8,
    service_level: u8,
    mac: [u8; 6],
}

impl AddressVector {
    /// # Safety
    ///
    /// ib_core must have set `raw.grh.sgid_attr`, and hold that GID table entry.
    pub(super) unsafe fn parse(raw: &sys::rdma_ah_attr) -> Result<Self, Refusal> {
        require!(
            u32::from(raw.ah_flags) & sys::IB_AH_GRH != 0 && !raw.grh.sgid_attr.is_null(),
            EINVAL,
            "is_global",
            "RoCE needs an address with is_global set, a dgid and a sgid_index",
        );
        // SAFETY: ib_core holds the entry, whose address and index are constant.
        let (source, source_index) =
            unsafe { (&(*raw.grh.sgid_attr).gid, (*raw.grh.sgid_attr).index) };
        Ok(Self {
            source: port::gid_to_ip(source),
            destination: port::gid_to_ip(&raw.grh.dgid),
            flow_label: raw.grh.flow_label & 0xf_ffff,
            source_index,
            hop_limit: raw.grh.hop_limit,
            traffic_class: raw.grh.traffic_class,
            static_rate: raw.static_rate,
            service_level: raw.sl,
            // SAFETY: Any bytes are an Ethernet address.
            mac: unsafe { raw.__bindgen_anon_1.roce.dmac },
        })
    }

    pub(super) fn emit(&self) -> sys::rdma_ah_attr {
        let mut raw = sys::rdma_ah_attr {
            sl: self.service_level,
            static_rate: self.static_rate,
            port_num: port::NUMBER,
            ah_flags: casts::u32_into_u8::<{ sys::IB_AH_GRH }>(),
            type_: sys::RDMA_AH_ATTR_TYPE_ROCE,
            ..Default::default()
        };
        raw.__bindgen_anon_1.roce.dmac = self.mac;
        raw.grh.dgid.raw = self.destination.octets();
        raw.grh.flow_label = self.flow_label;
        [raw.grh.sgid_index, _] = self.source_index.to_le_bytes();
        (raw.grh.hop_limit, raw.grh.traffic_class) = (self.hop_limit, self.traffic_class);
        raw
    }

    /// Returns the static rate in Mbit/s, or zero if there is none.
    pub fn static_rate(&self) -> u32 {
        // SAFETY: The function takes any value, and returns a negative one for those it lacks.
        unsafe { sys::ib_rate_to_mbps(self.static_rate.into()) }
            .try_into()
            .unwrap_or(0)
    }

    /// Returns the UDP source port for packets between these two QPs, by `rdma_get_udp_sport`.
    #[inline]
    pub fn source_port(&self, local_qpn: u32, remote_qpn: u32) -> u16 {
        // SAFETY: The function only computes.
        unsafe { sys::rdma_helper_get_udp_sport(self.flow_label, local_qpn, remote_qpn) }
    }
}

/// The verbs of an AH. A kernel consumer, which passes no `udata`, creates and destroys one in any
/// context.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one.
    fn create(pd: &D::Pd, address: AddressVector, udata: Option<&Udata>) -> Result<Self, Refusal>;

    /// Returns its address. Any context.
    fn address(&self) -> &AddressVector;
}

type Slot<D> = Object<sys::ib_ah, <D as Driver>::Ah>;

/// # Safety
///
/// `ah` must be one of `D`'s, and live for `'a`.
pub(super) unsafe fn state<'a, D: Driver>(ah: *mut sys::ib_ah) -> &'a D::Ah {
    // SAFETY: `create` filled it.
    unsafe { Slot::<D>::get(ah) }
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ah = Slot::<D>::SIZE;
    ops.create_ah = Some(create::<D>);
    ops.create_user_ah = Some(create::<D>);
    ops.query_ah = Some(query::<D>);
    ops.destroy_ah = Some(destroy::<D>);
}

/// # Safety
///
/// Only ib_core may call this, as `create_ah` or `create_user_ah`.
unsafe extern "C" fn create<D: Driver>(
    ah: *mut sys::ib_ah,
    init: *mut sys::rdma_ah_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: ib_core has set the PD, which is alive.
    unsafe { Call::<D>::in_pd("create_ah", (*ah).pd) }.run(|| {
        // SAFETY: ib_core passes valid attributes, with the source resolved.
        let address = unsafe { AddressVector::parse(&*(*init).ah_attr) }?;
        // SAFETY: ib_core has set the PD, which is alive.
        let pd = unsafe { pd::state::<D>((*ah).pd) };
        // SAFETY: `udata` is null or belongs to the uverbs command that this thread is running.
        let state = D::Ah::create(pd, address, unsafe { Udata::from_raw(udata) })?;
        // SAFETY: ib_core allocated the size that `install` gave it.
        unsafe { Slot::<D>::fill(ah, state) };
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `query_ah`.
unsafe extern "C" fn query<D: Driver>(ah: *mut sys::ib_ah, out: *mut sys::rdma_ah_attr) -> c_int {
    // SAFETY: ib_core passes a live handle.
    let address = unsafe { state::<D>(ah) }.address().emit();
    // SAFETY: ib_core passes room for the attributes.
    unsafe { out.write(address) };
    0
}

/// # Safety
///
/// Only ib_core may call this, as `destroy_ah`.
unsafe extern "C" fn destroy<D: Driver>(ah: *mut sys::ib_ah, _: u32) -> c_int {
    // SAFETY: This is the last call on a handle that `create` filled.
    drop(unsafe { Slot::<D>::take(ah) });
    0
}
