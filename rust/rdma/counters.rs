// SPDX-License-Identifier: GPL-2.0

//! The counters of a port (`struct rdma_hw_stats`), and the counter sets (`struct rdma_counter`)
//! that `rdma statistic qp` binds QPs to.
//!
//! ib_core shows a port's counter as the sum of its own value and those of all its sets.

use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Full,
        Relaxed, //
    },
    types::Opaque,
};
use rdma_sys as sys;

use super::{
    device::{
        self,
        Operations as _, //
    },
    object::{
        errno,
        Object, //
    },
    qp,
    Driver, //
};

/// The callbacks of a counter set. It is dropped once no QP is bound to it.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Creates one.
    fn create(device: &D::Device) -> Result<Self>;

    /// Returns a number that no other set of its device has.
    fn number(&self) -> u32;

    /// Returns the counter at `index` in [`device::Operations::COUNTERS`].
    fn counter(&self, index: usize) -> u64;

    /// Makes `qp` count in `set` or, without one, in the port's own counters.
    fn bind(set: Option<&Self>, qp: &D::Qp);
}

/// The names of a driver's counters.
pub(super) struct Descriptions(KVec<sys::rdma_stat_desc>);

/// The descriptions in use. They are global because the callbacks reach only the device's state,
/// which is the driver's type and has no pointer to the `Tables`.
static DESCRIPTIONS: Atomic<*const sys::rdma_stat_desc> = Atomic::new(core::ptr::null());

impl Descriptions {
    pub(super) fn new<D: Driver>() -> Result<Self> {
        let mut descriptions = KVec::with_capacity(D::Device::COUNTERS.len(), GFP_KERNEL)?;
        for name in D::Device::COUNTERS {
            descriptions.push_within_capacity(sys::rdma_stat_desc {
                name: name.as_char_ptr(),
                ..Default::default()
            })?;
        }
        Ok(Self(descriptions))
    }

    /// # Safety
    ///
    /// These must be `D`'s only descriptions, and outlive the device that gets `ops`.
    pub(super) unsafe fn install<D: Driver>(&self, ops: &mut sys::ib_device_ops) {
        DESCRIPTIONS.store(self.0.as_ptr(), Relaxed);
        ops.alloc_hw_port_stats = Some(alloc_port::<D>);
        ops.get_hw_stats = Some(read_port::<D>);
        ops.size_rdma_counter = Slot::<D>::SIZE;
        ops.counter_init = Some(init::<D>);
        ops.counter_alloc_stats = Some(alloc_set::<D>);
        ops.counter_bind_qp = Some(bind::<D>);
        ops.counter_unbind_qp = Some(unbind::<D>);
        ops.counter_update_stats = Some(read_set::<D>);
        ops.counter_dealloc = Some(dealloc::<D>);
    }
}

/// A counter set's state, under ib_core's lock of that set. It is created by the first successful
/// bind, because ib_core frees a set whose first bind fails without calling `counter_dealloc`.
struct Lazy<T>(Opaque<Option<T>>);

// SAFETY: ib_core's lock gives it to one thread at a time.
unsafe impl<T: Send> Sync for Lazy<T> {}

type Slot<D> = Object<sys::rdma_counter, Lazy<<D as Driver>::CounterSet>>;

/// # Safety
///
/// `set` must be one of `D`'s, and the caller's alone for `'a`.
unsafe fn state<'a, D: Driver>(set: *mut sys::rdma_counter) -> &'a mut Option<D::CounterSet> {
    // SAFETY: `init` filled it, and the caller guarantees the rest.
    unsafe { &mut *Slot::<D>::get(set).0.get() }
}

/// Returns the field `qp->counter`: the set that the QP is bound to.
///
/// # Safety
///
/// `qp` must be alive for `'a`.
unsafe fn qp_counter_field<'a>(qp: *mut sys::ib_qp) -> &'a Atomic<*mut sys::rdma_counter> {
    // SAFETY: Guaranteed by the caller.
    let field = unsafe { &raw mut (*qp).counter };
    // SAFETY: ib_core only reads the field, and the driver writes it only through this.
    unsafe { Atomic::from_ptr(field) }
}

fn count<D: Driver>() -> c_int {
    D::Device::COUNTERS.len().try_into().unwrap_or(0)
}

/// # Safety
///
/// A device of `D` must be alive.
unsafe fn alloc<D: Driver>() -> *mut sys::rdma_hw_stats {
    // With a lifespan of zero, ib_core's sysfs files cache the values for the rest of a jiffy.
    // SAFETY: `install` stored that many descriptions, which outlive the device.
    unsafe { sys::rdma_alloc_hw_stats_struct(DESCRIPTIONS.load(Relaxed), count::<D>(), 0) }
}

/// # Safety
///
/// `stats` must come from [`alloc`], and the caller must hold the lock for its values.
unsafe fn fill<D: Driver>(stats: *mut sys::rdma_hw_stats, counter: impl Fn(usize) -> u64) {
    // SAFETY: Guaranteed by the caller.
    let values = unsafe { &raw mut (*stats).value }.cast::<u64>();
    for index in 0..D::Device::COUNTERS.len() {
        // SAFETY: It has a value for each counter.
        unsafe { values.wrapping_add(index).write(counter(index)) };
    }
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_hw_port_stats`.
unsafe extern "C" fn alloc_port<D: Driver>(
    _: *mut sys::ib_device,
    _: u32,
) -> *mut sys::rdma_hw_stats {
    // SAFETY: ib_core calls this for a live device.
    unsafe { alloc::<D>() }
}

/// # Safety
///
/// Only ib_core may call this, as `counter_alloc_stats`.
unsafe extern "C" fn alloc_set<D: Driver>(_: *mut sys::rdma_counter) -> *mut sys::rdma_hw_stats {
    // SAFETY: ib_core calls this for a live device.
    unsafe { alloc::<D>() }
}

/// # Safety
///
/// Only ib_core may call this, as `get_hw_stats`.
unsafe extern "C" fn read_port<D: Driver>(
    device: *mut sys::ib_device,
    stats: *mut sys::rdma_hw_stats,
    _: u32,
    _: c_int,
) -> c_int {
    // SAFETY: ib_core passes a live device.
    let device = unsafe { device::state::<D>(device) };
    // SAFETY: ib_core passes what `alloc_port` made, and holds its lock.
    unsafe { fill::<D>(stats, |index| device.counter(index)) };
    count::<D>()
}

/// # Safety
///
/// Only ib_core may call this, as `counter_init`.
unsafe extern "C" fn init<D: Driver>(set: *mut sys::rdma_counter) {
    // SAFETY: ib_core allocated the size that `install` gave it.
    unsafe { Slot::<D>::fill(set, Lazy(Opaque::new(None))) };
}

/// # Safety
///
/// Only ib_core may call this, as `counter_bind_qp`.
unsafe extern "C" fn bind<D: Driver>(
    set: *mut sys::rdma_counter,
    qp: *mut sys::ib_qp,
    _: u32,
) -> c_int {
    errno(|| {
        // SAFETY: ib_core holds the set's lock.
        let state = unsafe { state::<D>(set) };
        let mut new = None;
        if state.is_none() {
            // SAFETY: ib_core has set the device, which is alive.
            let device = unsafe { device::state::<D>((*set).device) };
            let number = new.insert(D::CounterSet::create(device)?).number();
            // SAFETY: The set is not published before its first bind.
            unsafe { (*set).id = number };
        }
        // ib_core checks `qp->counter` without a lock, so two binds can race. It would release only
        // one of the two sets, so the second must fail here.
        // SAFETY: ib_core passes a live QP.
        unsafe { qp_counter_field(qp) }
            .cmpxchg(core::ptr::null_mut(), set, Full)
            .map_err(|_| EINVAL)?;
        *state = state.take().or(new);
        // SAFETY: The QP is alive, and of the set's device.
        D::CounterSet::bind(state.as_ref(), unsafe { qp::state::<D>(qp) });
        Ok(())
    })
}

/// # Safety
///
/// Only ib_core may call this, as `counter_unbind_qp`.
unsafe extern "C" fn unbind<D: Driver>(qp: *mut sys::ib_qp, _: u32) -> c_int {
    // SAFETY: ib_core passes a live QP.
    D::CounterSet::bind(None, unsafe { qp::state::<D>(qp) });
    // SAFETY: As above.
    unsafe { qp_counter_field(qp) }.store(core::ptr::null_mut(), Relaxed);
    0
}

/// # Safety
///
/// Only ib_core may call this, as `counter_update_stats`.
unsafe extern "C" fn read_set<D: Driver>(set: *mut sys::rdma_counter) -> c_int {
    // SAFETY: ib_core holds the set's lock.
    if let Some(state) = unsafe { state::<D>(set) } {
        // SAFETY: As above, and the statistics are what `alloc_set` made.
        unsafe { fill::<D>((*set).stats, |index| state.counter(index)) };
    }
    0
}

/// # Safety
///
/// Only ib_core may call this, as `counter_dealloc`.
unsafe extern "C" fn dealloc<D: Driver>(set: *mut sys::rdma_counter) -> c_int {
    // SAFETY: This is the last call on the set.
    *unsafe { state::<D>(set) } = None;
    0
}
