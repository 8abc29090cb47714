// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of types 1 and 2B.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Full,
            Relaxed, //
        },
        rcu, //
    },
};
use rdma_kernel::{
    rdma::mw::{
        MwType,
        Operations, //
    },
    sync::Drainable,
};
use roce::{
    access::{
        Access,
        Key,
        MrRights,
        RemoteAddr, //
    },
    ops::OpError,
};

use crate::{
    abi::BindArguments,
    limits::{
        Object,
        Ticket, //
    },
    memory::Memory,
    pd::Pd,
    qp::Qp,
    region::{
        Backing,
        Entry,
        Owner,
        Region, //
    },
    Rxe, //
};

/// The part of a region that a window shows. It keeps the region from being deregistered.
pub(crate) struct Binding {
    pub(crate) region: Entry,
    pub(crate) offset: u64,
    /// The serial number of the only QP that may use a window of type 2.
    pub(crate) qp: Option<u64>,
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(region) = Drainable::try_get(&self.region) {
            region.windows.fetch_sub(1, Full);
        }
    }
}

pub(crate) struct Mw(Owner);

impl Operations<Rxe> for Mw {
    fn create(pd: &Pd, kind: MwType) -> Result<Self> {
        let rights = MrRights {
            key: Key(0),
            pd_id: pd.pd_id,
            access: Access::NONE,
            start: 0,
            length: 0,
        };
        Owner::new(
            Ticket::take(pd.device(), Object::Mw)?,
            rights,
            Backing::Window(kind, None),
            false,
        )
        .map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }
}

/// Returns the type of `window`, if `qp` may bind it now.
fn bindable(window: &Region, qp: &Qp) -> Result<MwType, OpError> {
    match window.backing {
        Backing::Window(MwType::Two, Some(_)) => Err(OpError::Fault),
        Backing::Window(kind, _) if window.rights.pd_id == qp.pd_id => Ok(kind),
        _ => Err(OpError::Fault),
    }
}

/// Counts a new window on the region that `request` names, if that allows it.
fn attach(request: &BindArguments, key: Key, kind: MwType, qp: &Qp) -> Option<(MrRights, Binding)> {
    let (target, access) = (
        RemoteAddr {
            key: Key(request.region),
            address: request.address,
        },
        Access(request.access),
    );
    let entry = qp.device.keys.find(target.key, &rcu::read_lock())?.clone();
    let region = Drainable::try_get(&entry)
        .filter(|region| matches!(region.backing, Backing::Umem(_) | Backing::OnDemand(_)))?;
    if kind == MwType::One && access.allows(Access::ZERO_BASED) || request.length == 0 {
        return None;
    }
    let (rights, offset) = region
        .rights
        .window(qp.pd_id, target, request.length, key, access)?;
    let mut count = region.windows.load(Relaxed);
    while let Err(now) = region.windows.cmpxchg(
        count,
        count.checked_add(1).filter(|count| *count > 0)?,
        Full,
    ) {
        count = now;
    }
    Some((
        rights,
        Binding {
            region: entry,
            offset,
            qp: (kind == MwType::Two).then_some(qp.serial),
        },
    ))
}

/// Carries out a bind request of `qp`.
pub(crate) fn bind(
    request: &BindArguments,
    qp: &Qp,
    memory: &mut Memory<'_>,
) -> Result<(), OpError> {
    let entry = qp
        .device
        .keys
        .find(Key(request.window), &rcu::read_lock())
        .cloned()
        .ok_or(OpError::Fault)?;
    // Closing the gate interrupts its users, which only one with the right to do so may cause.
    Drainable::try_get(&entry)
        .map(|window| bindable(&window, qp))
        .transpose()?;
    let mut window = memory.close(&entry)?;
    let kind = bindable(&window, qp)?;
    let key = window.rights.key.with_byte_of(Key(request.key));
    let (rights, binding) = match (kind, request.length) {
        (MwType::One, 0) => (
            MrRights {
                key,
                ..window.rights
            },
            None,
        ),
        _ => attach(request, key, kind, qp)
            .map(|(rights, binding)| (rights, Some(binding)))
            .ok_or(OpError::Fault)?,
    };
    window.live = binding.is_some();
    window.rights = rights;
    window.backing = Backing::Window(kind, binding);
    Ok(())
}
