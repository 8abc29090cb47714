// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    dma::{
        DmaAccess,
        DmaMr,
        Scatterlist,
        SgCursor, //
    },
    object::Object,
    odp::OnDemand,
    pd,
    umem::Umem,
    verb::Call,
    Driver,
};
use crate::{
    compat::{
        casts,
        EOPNOTSUPP, //
    },
    refusal::Refusal,
    refuse, require,
};

/// The userspace memory that `reg_user_mr` registers.
pub enum UserMemory {
    /// Its pages are pinned.
    Umem(Umem),
    /// On-demand paging (ODP): its pages are not pinned, and need not be present.
    OnDemand(OnDemand),
}

/// The verbs of a memory region (MR). `access_flags` is a mask of `enum ib_access_flags`.
pub trait Operations<D: Driver>: Send + Sync + Sized + 'static {
    /// Registers `length` bytes of userspace memory at the I/O virtual address `iova`.
    fn reg_user_mr(
        pd: &D::Pd,
        memory: UserMemory,
        iova: u64,
        length: u64,
        access_flags: u32,
    ) -> Result<Self, Refusal>;

    /// Creates a DMA MR, which covers all of the kernel's directly mapped memory.
    fn get_dma_mr(pd: &D::Pd, memory: DmaMr, access_flags: u32) -> Result<Self, Refusal>;

    /// Creates one for fast registration of up to `max_num_sg` scatterlist entries.
    fn alloc_mr(pd: &D::Pd, max_num_sg: u32) -> Result<Self, Refusal>;

    /// Returns its key, which is both its L_Key and its R_Key. It must not be
    /// [`Driver::LOCAL_DMA_LKEY`].
    fn key(&self) -> u32;

    /// Stores as much of `list` as fits, for the next `IB_WR_REG_MR`. Any context.
    fn map_mr_sg(&self, list: Scatterlist<'_>) -> Result<(), Refusal>;

    /// Prepares for deregistration, or refuses it. After success the MR is dropped.
    fn dereg_mr(&self) -> Result<(), Refusal>;
}

/// Only a kernel consumer's MR has a [`DmaAccess`]. Userspace memory is owned by its
/// [`UserMemory`].
type Slot<D> = Object<sys::ib_mr, (<D as Driver>::Mr, Option<DmaAccess>)>;

/// # Safety
///
/// `mr` must be one of `D`'s, and live for `'a`.
#[inline]
pub(super) unsafe fn state<'a, D: Driver>(mr: *mut sys::ib_mr) -> &'a D::Mr {
    // SAFETY: `wrap` filled it.
    &unsafe { Slot::<D>::get(mr) }.0
}

pub(super) fn install<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.alloc_mr = Some(alloc_mr::<D>);
    ops.map_mr_sg = Some(map_mr_sg::<D>);
    ops.dereg_mr = Some(dereg_mr::<D>);
}

/// Returns a new `ib_mr` around what `create` makes, or an error pointer.
fn wrap<D: Driver>(
    call: Call<'_, D>,
    create: impl FnOnce() -> Result<(D::Mr, Option<DmaAccess>), Refusal>,
) -> *mut sys::ib_mr {
    let build = || {
        let room = KBox::<Slot<D>>::new_uninit(GFP_KERNEL_ACCOUNT | __GFP_ZERO)?;
        let (state, dma) = create()?;
        let (mr, key) = (KBox::into_raw(room).cast::<sys::ib_mr>(), state.key());
        // SAFETY: Just allocated and zeroed.
        unsafe { ((*mr).lkey, (*mr).rkey) = (key, key) };
        // SAFETY: Just allocated with that size.
        unsafe { Slot::<D>::fill(mr, (state, dma)) };
        Ok(mr)
    };
    build().unwrap_or_else(|refusal| call.refuse(refusal).to_ptr())
}

/// # Safety
///
/// Only ib_core may call this, as `reg_user_mr`.
unsafe extern "C" fn reg_user_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    address: u64,
    length: u64,
    iova: u64,
    access_flags: c_int,
    dmah: *mut sys::ib_dmah,
    _: *mut sys::ib_udata,
) -> *mut sys::ib_mr {
    // SAFETY: ib_core passes a live PD.
    wrap::<D>(unsafe { Call::in_pd("reg_mr", pd) }, || {
        require!(
            dmah.is_null(),
            EOPNOTSUPP,
            "dma_handle",
            "this device has no DMA handles"
        );
        let (address, size) = (casts::u64_as_usize(address), casts::u64_as_usize(length));
        let memory = match access_flags as u32 & sys::IB_ACCESS_ON_DEMAND {
            // SAFETY: ib_core passes a live PD, whose device is alive.
            0 => UserMemory::Umem(unsafe { Umem::new((*pd).device, address, size, access_flags) }?),
            _ => UserMemory::OnDemand(OnDemand::new(address, size)?),
        };
        // SAFETY: ib_core passes a live PD.
        let pd = unsafe { pd::state::<D>(pd) };
        Ok((
            D::Mr::reg_user_mr(pd, memory, iova, length, access_flags as u32)?,
            None,
        ))
    })
}

/// # Safety
///
/// Only ib_core may call this, as `get_dma_mr`.
unsafe extern "C" fn get_dma_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    access_flags: c_int,
) -> *mut sys::ib_mr {
    // SAFETY: ib_core passes a live PD.
    let (call, pd) = unsafe { (Call::in_pd("get_dma_mr", pd), pd::state::<D>(pd)) };
    wrap::<D>(call, || {
        let dma = DmaAccess::new_per_cpu()?;
        // SAFETY: Only a kernel consumer can ask for this, and `dereg_mr` revokes `dma`.
        let memory = unsafe { DmaMr::new(dma.clone()) };
        Ok((
            D::Mr::get_dma_mr(pd, memory, access_flags as u32)?,
            Some(dma),
        ))
    })
}

/// # Safety
///
/// Only ib_core may call this, as `alloc_mr`.
unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    kind: sys::ib_mr_type,
    max_num_sg: u32,
) -> *mut sys::ib_mr {
    // SAFETY: ib_core passes a live PD.
    let (call, pd) = unsafe { (Call::in_pd("alloc_mr", pd), pd::state::<D>(pd)) };
    wrap::<D>(call, || match kind {
        sys::ib_mr_type::IB_MR_TYPE_MEM_REG | sys::ib_mr_type::IB_MR_TYPE_SG_GAPS => {
            let dma = DmaAccess::new()?;
            Ok((D::Mr::alloc_mr(pd, max_num_sg)?, Some(dma)))
        }
        _ => Err(refuse!(
            EINVAL,
            "mr_type",
            "this device has no MR type {kind}",
            kind = kind.0
        )),
    })
}

/// # Safety
///
/// Only ib_core may call this, as `map_mr_sg`.
unsafe extern "C" fn map_mr_sg<D: Driver>(
    mr: *mut sys::ib_mr,
    first: *mut sys::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The offset is optional, and otherwise valid.
    let offset = unsafe { offset.as_mut() };
    // SAFETY: ib_core passes a live region.
    let (state, dma) = unsafe { Slot::<D>::get(mr) };
    // SAFETY: As above, and it holds its PD.
    let call = unsafe { Call::<D>::in_pd("map_mr_sg", (*mr).pd) };
    let Some(dma) = dma else {
        return call.run(|| Err(refuse!(EINVAL, "fast_reg", "the MR belongs to userspace")));
    };
    // SAFETY: The consumer passes a list that is mapped during the call.
    let mut cursor =
        unsafe { SgCursor::new(first, count, offset.as_deref().copied().unwrap_or(0)) };
    let start = cursor.start();
    // SAFETY: The consumer keeps the memory for this region, and `dereg_mr` revokes `dma`.
    if let Err(refusal) = state.map_mr_sg(unsafe { Scatterlist::new(&mut cursor, dma) }) {
        return call.refuse(refusal).to_errno();
    }
    let (entries, length) = cursor.taken();
    // SAFETY: The consumer does not use the region during the call.
    unsafe { ((*mr).iova, (*mr).length) = (start, length) };
    if let Some(offset) = offset.filter(|_| entries != 0) {
        *offset = 0;
    }
    entries
}

/// # Safety
///
/// Only ib_core may call this, as `dereg_mr`.
unsafe extern "C" fn dereg_mr<D: Driver>(mr: *mut sys::ib_mr, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: ib_core passes a live region.
    if let Err(refusal) = unsafe { state::<D>(mr) }.dereg_mr() {
        // SAFETY: As above, and it holds its PD.
        let call = unsafe { Call::<D>::in_pd("dereg_mr", (*mr).pd) };
        return call.refuse(refusal).to_errno();
    }
    // SAFETY: This is the last call on a region that `wrap` filled.
    let (state, dma) = unsafe { Slot::<D>::take(mr) };
    // The driver stops first, so that a copy that is under way does not fail halfway.
    drop(state);
    if let Some(dma) = dma {
        dma.revoke();
    }
    // SAFETY: `wrap` allocated it so.
    drop(unsafe { KBox::from_raw(mr.cast::<Slot<D>>()) });
    0
}
