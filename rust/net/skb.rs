// SPDX-License-Identifier: GPL-2.0

//! An owned socket buffer. Any context.

use core::{
    mem::ManuallyDrop,
    ptr::NonNull,
    slice, //
};

use rdma_sys as sys;

/// A `struct sk_buff`.
///
/// # Invariants
///
/// The pointer owns the only reference to the skb, though its data may be shared with clones.
pub(super) struct Skb(NonNull<sys::sk_buff>);

// SAFETY: An skb may be used and freed on any CPU.
unsafe impl Send for Skb {}

impl Skb {
    /// Allocates an skb with `headroom` bytes before its data and `room` bytes for it.
    pub(super) fn new(headroom: u16, room: u16) -> Option<Self> {
        let size = u32::from(headroom).wrapping_add(room.into());
        // SAFETY: These flags suit any context.
        let skb = unsafe { sys::rdma_helper_alloc_skb(size, sys::RDMA_HELPER_GFP_PACKET) };
        let skb = NonNull::new(skb)?;
        // SAFETY: The skb is empty and has that much room.
        unsafe { sys::rdma_helper_skb_reserve(skb.as_ptr(), headroom.into()) };
        // INVARIANT: Just allocated.
        Some(Self(skb))
    }

    /// # Safety
    ///
    /// The caller must give up the only reference to `skb`.
    #[inline]
    pub(super) unsafe fn from_raw(skb: NonNull<sys::sk_buff>) -> Self {
        // INVARIANT: Guaranteed by the caller.
        Self(skb)
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<sys::sk_buff> {
        ManuallyDrop::new(self).0
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut sys::sk_buff {
        self.0.as_ptr()
    }

    /// Returns a second skb with the same data and control block.
    pub(super) fn try_clone(&self) -> Option<Self> {
        // SAFETY: The skb is valid, and these flags suit any context.
        let clone = unsafe { sys::skb_clone(self.as_raw(), sys::RDMA_HELPER_GFP_PACKET) };
        // INVARIANT: Just allocated.
        NonNull::new(clone).map(Self)
    }

    #[inline]
    pub(super) fn fields(&self) -> &sys::sk_buff {
        // SAFETY: Nobody else has the skb.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn shared_info(&self) -> *mut sys::skb_shared_info {
        // SAFETY: The skb is valid.
        unsafe { sys::rdma_helper_skb_shinfo(self.as_raw()) }
    }

    /// Returns the data that is not in fragments.
    #[inline]
    pub(super) fn linear(&self) -> &[u8] {
        // SAFETY: The skb is valid while it is borrowed.
        unsafe { linear(self.as_raw()) }
    }

    /// Returns the contiguous pieces of the data, in order. They end early, even before its linear
    /// data, at an skb with fragments that someone else may write (zero-copy, `sendfile`), or that
    /// the CPU cannot read (device memory).
    #[inline]
    pub(super) fn pieces(&self) -> Pieces<'_> {
        // INVARIANT: The skb is borrowed, and owns its fragment list.
        Pieces {
            head: self,
            current: self.as_raw(),
            fragments: None,
        }
    }

    /// Returns the pieces after the linear data.
    #[inline]
    pub(super) fn later_pieces(&self) -> Pieces<'_> {
        let mut pieces = self.pieces();
        if self.fields().data_len == 0 || pieces.next().is_none() {
            // INVARIANT: A null `current` ends the iteration.
            pieces.current = core::ptr::null_mut();
        }
        pieces
    }
}

impl Drop for Skb {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `self` owns a reference.
        unsafe { sys::rdma_helper_dev_consume_skb_any(self.as_raw()) };
    }
}

/// # Safety
///
/// `skb` must be valid and unchanged for `'a`.
#[inline]
unsafe fn linear<'a>(skb: *const sys::sk_buff) -> &'a [u8] {
    // SAFETY: Guaranteed by the caller.
    let (data, len) = unsafe { ((*skb).data, (*skb).len.saturating_sub((*skb).data_len)) };
    // SAFETY: That many bytes are initialised, we own the skb, and the stack does not write the
    // data of a cloned one.
    unsafe { slice::from_raw_parts(data, len as usize) }
}

/// The result of [`Skb::pieces`].
///
/// # Invariants
///
/// `current` is `head`, a member of its fragment list, or null.
#[derive(Clone)]
pub(super) struct Pieces<'a> {
    head: &'a Skb,
    current: *mut sys::sk_buff,
    /// The page fragments of `current` that are left, or `None` while its linear data is next.
    fragments: Option<&'a [sys::skb_frag_t]>,
}

impl<'a> Pieces<'a> {
    /// Moves to the next skb once `current` has no fragment left, and returns its linear data.
    #[inline(never)]
    fn next_linear(&mut self) -> Option<&'a [u8]> {
        let done = NonNull::new(self.current)?.as_ptr();
        if self.fragments.take().is_some() {
            self.current = if done == self.head.as_raw() {
                // SAFETY: The fragment list of an skb does not change while it is borrowed.
                unsafe { (*self.head.shared_info()).frag_list }
            } else {
                // SAFETY: An skb starts with its `next` pointer, which links a fragment list.
                unsafe { done.cast::<*mut sys::sk_buff>().read() }
            };
        }
        let current = NonNull::new(self.current)?.as_ptr();
        // SAFETY: `current` lives as long as `head`.
        let paged = unsafe { (*current).data_len } != 0;
        // SAFETY: As above.
        if paged && !unsafe { sys::rdma_helper_skb_frags_are_stable(current) } {
            return None;
        }
        // SAFETY: As above.
        let info = unsafe { sys::rdma_helper_skb_shinfo(current) };
        // SAFETY: The fragments of an skb do not change while it is borrowed.
        let (count, fragments) = unsafe { ((*info).nr_frags, &(*info).frags) };
        self.fragments = Some(fragments.get(..count.into())?);
        // SAFETY: `current` lives as long as `head`.
        Some(unsafe { linear(current) })
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let Some([fragment, rest @ ..]) = self.fragments else {
            return self.next_linear();
        };
        self.fragments = Some(rest);
        // SAFETY: The fragment is in use and readable, and the crate refuses `CONFIG_HIGHMEM`.
        let start = unsafe { sys::rdma_helper_skb_frag_address(fragment) };
        // SAFETY: It holds `len` initialised bytes that nobody writes.
        Some(unsafe { slice::from_raw_parts(start.cast(), fragment.len as usize) })
    }
}
