// SPDX-License-Identifier: GPL-2.0

//! A UDP port that is open in each network namespace where someone claims it.
//!
//! Process context; everything here may sleep.

use core::ptr;

use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full,
            Release, //
        },
        rcu,
        Arc,
        Mutex, //
    },
    types::Opaque,
};
use rdma_sys as sys;

use crate::compat::synchronize_rcu;

use super::{
    listener::{
        Listener,
        ListenerShared, //
    },
    Arrival,
    Datagrams,
    NetDevice, //
};

/// Takes what arrives at a [`Tunnel`].
pub trait Receiver: Send + Sync {
    /// Runs in the receive softirq, after the firewall and IPsec policy. The UDP checksums of a
    /// batch are not verified.
    fn receive(&self, datagrams: Datagrams, rcu: &rcu::Guard);

    /// Called, in the same context, for a datagram that was dropped because `skb_linearize` found
    /// no memory.
    fn out_of_memory(&self, arrival: Arrival, rcu: &rcu::Guard);
}

struct Namespace {
    claims: usize,
    _listener: Listener,
}

/// The namespaces where the port is open, by their cookies, and what their listeners share.
type Open = (RBTree<u64, Namespace>, Pin<KBox<ListenerShared>>);

#[pin_data]
struct State {
    /// `None` once the tunnel is gone.
    #[pin]
    open: Mutex<Option<Open>>,
    #[pin]
    operations: Opaque<sys::pernet_operations>,
}

// SAFETY: Only the namespace core uses `operations`, under its own lock.
unsafe impl Send for State {}
// SAFETY: As above.
unsafe impl Sync for State {}

/// The state of the only [`Tunnel`]. It is global because `pre_exit` has no context argument.
static CURRENT: Atomic<*const State> = Atomic::new(ptr::null());

/// A UDP port with a [`Receiver`]. Only one can exist at a time, and dropping it closes the port in
/// every namespace.
///
/// # Invariants
///
/// `CURRENT` points at the state, whose operations are registered.
pub struct Tunnel(Arc<State>);

impl Tunnel {
    /// Prepares to pass what arrives at UDP port `number` to `receiver`.
    pub fn new(number: u16, receiver: Arc<dyn Receiver>) -> Result<Self> {
        let shared = ListenerShared::new(number, receiver)?;
        let state = Arc::pin_init(
            pin_init!(State {
                open <- new_mutex!(Some((RBTree::new(), shared))),
                operations: Opaque::new(sys::pernet_operations {
                    pre_exit: Some(namespace_exits),
                    ..Default::default()
                }),
            }),
            GFP_KERNEL,
        )?;
        CURRENT
            .cmpxchg(ptr::null(), Arc::as_ptr(&state), Full)
            .map_err(|_| EBUSY)?;
        // SAFETY: The operations are pinned, and `drop` unregisters them.
        to_result(unsafe { sys::register_pernet_subsys(state.operations.get()) })
            .inspect_err(|_| CURRENT.store(ptr::null(), Release))?;
        // INVARIANT: Established above.
        Ok(Self(state))
    }

    /// Opens the port in the namespace of `device`, until the last claim on it there is dropped or
    /// the namespace exits.
    pub fn claim(&self, device: &NetDevice) -> Result<Claim> {
        let held = device.hold_net()?;
        let net = held.as_raw();
        // SAFETY: The namespace is alive, and its cookie never changes.
        let cookie = unsafe { (*net).net_cookie };

        let mut open = self.0.open.lock();
        let (namespaces, shared) = open.as_mut().get_mut().as_mut().ok_or(ENODEV)?;
        match namespaces.get_mut(&cookie) {
            Some(known) => known.claims = known.claims.saturating_add(1),
            None => {
                // SAFETY: The namespace cannot exit while it is held, so `namespace_exits` will
                // find the listener. `drop` frees `shared` a grace period after all listeners.
                let _listener = unsafe { Listener::new(net, shared) }?;
                let namespace = Namespace {
                    claims: 1,
                    _listener,
                };
                namespaces.try_create_and_insert(cookie, namespace, GFP_KERNEL)?;
            }
        }
        Ok(Claim {
            state: self.0.clone(),
            cookie,
        })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // This runs `namespace_exits` for every namespace.
        // SAFETY: The operations are registered.
        unsafe { sys::unregister_pernet_subsys(self.0.operations.get()) };
        CURRENT.store(ptr::null(), Release);
        let open = self.0.open.lock().take();
        synchronize_rcu();
        drop(open);
    }
}

impl State {
    /// Closes the port in the namespace with `cookie`, if `done` says so.
    fn close_if(&self, cookie: u64, done: impl Fn(&mut Namespace) -> bool) {
        if let Some((namespaces, _)) = &mut *self.open.lock() {
            if namespaces.get_mut(&cookie).is_some_and(done) {
                namespaces.remove(&cookie);
            }
        }
    }
}

/// # Safety
///
/// Only the namespace core may call this, while the operations are registered.
unsafe extern "C" fn namespace_exits(net: *mut sys::net) {
    // SAFETY: `CURRENT` points at the state for as long as the operations are registered.
    let state = unsafe { &*CURRENT.load(Acquire) };
    // SAFETY: The namespace has not been freed yet.
    state.close_if(unsafe { (*net).net_cookie }, |_| true);
}

/// Keeps a [`Tunnel`] open in one namespace.
pub struct Claim {
    state: Arc<State>,
    cookie: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.state.close_if(self.cookie, |namespace| {
            namespace.claims = namespace.claims.saturating_sub(1);
            namespace.claims == 0
        });
    }
}
