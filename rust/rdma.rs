// SPDX-License-Identifier: GPL-2.0

//! The driver's side of ib_core, for a software RoCEv2 device with one port.
//!
//! Each kind of object has a module with an `Operations` trait, which the driver implements, and
//! the `ib_device_ops` callbacks that forward to it. An operation may sleep unless it says "any
//! context".
//!
//! A *kernel consumer* is an in-kernel user of the verbs, such as NVMe over Fabrics. The *provider*
//! is the driver's counterpart in rdma-core, through which userspace calls.

pub mod ah;
pub mod counters;
pub mod cq;
pub mod device;
pub mod dma;
pub mod driver_attrs;
pub mod gids;
mod link;
pub mod method;
mod mmap;
pub mod mr;
pub mod mw;
mod object;
pub mod odp;
pub mod pd;
pub mod port;
pub mod qp;
pub mod srq;
mod sysfs;
pub mod udata;
pub mod umem;
mod upcall;
mod verb;
pub mod wr;

use kernel::prelude::*;
pub use link::Registration;
pub use verb::Verb;

use crate::net::NetDevice;

/// A driver, and the state that all its devices share.
pub trait Driver: Send + Sync + Sized + 'static {
    /// Its `enum rdma_driver_id`, by which rdma-core picks the provider. If another loaded driver
    /// has the same ID, its devices are never taken for ours, but unloading unregisters them too.
    const ID: u32;
    /// The version of its ABI with that provider, `uverbs_abi_ver`.
    const ABI_VERSION: u32;
    /// The type that `rdma link add` names.
    const LINK_TYPE: &'static CStr;
    /// Its devices' `local_dma_lkey`: the L_Key with which a kernel consumer's SGE holds a DMA
    /// address. It must not be the key of any MR.
    const LOCAL_DMA_LKEY: u32;

    /// A device.
    type Device: device::Operations + port::Operations;
    /// A protection domain.
    type Pd: pd::Operations<Self>;
    /// An address handle.
    type Ah: ah::Operations<Self>;
    /// A completion queue.
    type Cq: cq::Operations<Self>;
    /// A shared receive queue.
    type Srq: srq::Operations<Self>;
    /// A queue pair.
    type Qp: qp::Operations<Self>;
    /// A memory region.
    type Mr: mr::Operations<Self>;
    /// A memory window.
    type Mw: mw::Operations<Self>;
    /// A set of counters that QPs can be bound to.
    type CounterSet: counters::Operations<Self>;

    /// Lists the driver's own ioctl methods.
    fn add_methods(methods: &mut method::Methods<Self>) -> Result;

    /// Creates a device on `netdev`, which has none yet.
    fn new_link(&self, netdev: &NetDevice) -> Result<Self::Device>;
}
