// SPDX-License-Identifier: GPL-2.0

//! Received datagrams, read in place, and a queue of them. Any context.

use core::{
    ops::Range,
    ptr::NonNull,
    slice, //
};

use kernel::prelude::*;
use rdma_sys as sys;

use super::{
    payloads::MAX_PIECES,
    skb::Skb,
    Flow,
    NetDeviceId,
    Payloads, //
};

/// The `gso_size` of an skb that holds a single datagram. No datagram is longer.
pub(super) const NOT_GSO: u16 = u16::MAX;

/// Where datagrams came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// From the network, on this interface.
    Network(NetDeviceId),
    /// Through the loopback interface of the namespace with this cookie.
    Loopback(u64),
    /// From [`super::Batch::take_local_datagrams`], without passing the stack, as if on this
    /// interface.
    Local(NetDeviceId),
}

/// What this module keeps in the skb's control block, `skb->cb`.
#[derive(Clone, Copy)]
struct Control {
    arrival: Arrival,
    /// The successor in a [`DatagramQueue`].
    next: Option<NonNull<sys::sk_buff>>,
    /// The start of the IP header and of the payload, as offsets from the skb's `data`.
    network_offset: i8,
    payload_offset: u8,
    /// The size of each datagram but the last, or [`NOT_GSO`].
    gso_size: u16,
    /// The range of the skb's datagrams that this value covers.
    first: u16,
    end: u16,
    /// Whether any datagram of the skb spans several pieces.
    scattered: bool,
}

static_assert!(size_of::<Control>() <= 48 && align_of::<Control>() <= 8);
static_assert!(core::mem::offset_of!(sys::sk_buff, cb) % 8 == 0);

/// One datagram, or consecutive ones of a batch.
///
/// # Invariants
///
/// The control block holds a [`Control`], and the bytes from its `network_offset` to its
/// `payload_offset` are in the skb's linear memory.
pub struct Datagrams(Skb);

impl Datagrams {
    /// Views `skb` as datagrams of `gso_size` bytes. Gives it back if they cannot be read in place.
    ///
    /// # Safety
    ///
    /// The bytes from `network_offset` to `payload_offset`, as offsets from the data, must be
    /// linear.
    pub(super) unsafe fn new(
        skb: Skb,
        network_offset: i8,
        payload_offset: u8,
        gso_size: u16,
        arrival: Arrival,
    ) -> Result<Self, Skb> {
        let Some((end, scattered)) = Self::count_in(&skb, payload_offset.into(), gso_size.into())
        else {
            return Err(skb);
        };
        let control = Control {
            arrival,
            next: None,
            network_offset,
            payload_offset,
            gso_size,
            first: 0,
            end,
            scattered,
        };
        // SAFETY: The owner of an skb owns its control block, and `Control` fits there.
        unsafe { Self::control_of(skb.as_raw()).write(control) };
        // INVARIANT: Just written, with offsets that the caller vouches for.
        Ok(Self(skb))
    }

    /// Counts the datagrams in `skb`, and tells whether any is in several pieces. Fails if one
    /// cannot be read in place.
    fn count_in(skb: &Skb, mut skip: usize, gso_size: usize) -> Option<(u16, bool)> {
        let total = (skb.fields().len as usize).checked_sub(skip)?;
        let mut scattered = false;
        if skb.fields().data_len != 0 {
            // `filled` and `pieces` count the bytes and the pieces of the current datagram. `left`
            // counts the bytes of the skb that are still to come.
            let (mut left, mut filled, mut pieces) = (total, 0usize, 0usize);
            for piece in skb.pieces() {
                let len = piece.len().checked_sub(core::mem::take(&mut skip))?;
                left = left.checked_sub(len)?;
                pieces = pieces.wrapping_add((len != 0).into());
                if pieces > MAX_PIECES {
                    return None;
                }
                filled = filled.wrapping_add(len);
                if filled >= gso_size {
                    // After GRO most pieces are one datagram, which needs no division.
                    filled = filled.wrapping_sub(gso_size);
                    if filled != 0 {
                        filled = filled.checked_rem(gso_size)?;
                    }
                    pieces = (filled != 0).into();
                }
                scattered |= left != 0 && filled != 0;
            }
            if left != 0 {
                return None;
            }
        }
        let whole = total.saturating_sub(1).checked_div(gso_size)?;
        Some((u16::try_from(whole).ok()?.checked_add(1)?, scattered))
    }

    /// # Safety
    ///
    /// `skb` must be valid.
    #[inline]
    unsafe fn control_of(skb: *mut sys::sk_buff) -> *mut Control {
        // SAFETY: Guaranteed by the caller.
        unsafe { &raw mut (*skb).cb }.cast()
    }

    #[inline]
    fn control(&self) -> &Control {
        // SAFETY: The control block holds a `Control`, which only `&mut self` changes.
        unsafe { &*self.0.fields().cb.as_ptr().cast() }
    }

    #[inline]
    fn control_mut(&mut self) -> &mut Control {
        // SAFETY: The skb is valid.
        let control = unsafe { Self::control_of(self.0.as_raw()) };
        // SAFETY: The control block holds a `Control`, and is borrowed with `self`.
        unsafe { &mut *control }
    }

    pub(super) fn skb(&self) -> &Skb {
        &self.0
    }

    /// Returns where they came from.
    #[inline]
    pub fn arrival(&self) -> Arrival {
        self.control().arrival
    }

    /// Returns their IP and UDP headers, unless those have IP options or extension headers.
    ///
    /// The IPv4 ID is that of the batch's first datagram, since GRO keeps no other.
    #[inline]
    pub fn flow(&self) -> Option<Flow> {
        let control = self.control();
        let len = usize::from(control.payload_offset)
            .checked_add_signed(isize::from(control.network_offset).wrapping_neg())?;
        let start = self
            .0
            .fields()
            .data
            .wrapping_offset(control.network_offset.into());
        // SAFETY: By the invariant, and because we own the skb and the stack does not write the
        // data of a cloned one.
        Flow::parse(unsafe { slice::from_raw_parts(start, len) })
    }

    /// Returns how many datagrams of the batch come before these.
    #[inline]
    pub fn first_index(&self) -> u16 {
        self.control().first
    }

    /// Returns how many there are.
    #[inline]
    pub fn count(&self) -> u16 {
        self.control().end.saturating_sub(self.control().first)
    }

    /// Returns the payload of each. An empty one is left out.
    #[inline]
    pub fn payloads(&self) -> Payloads<'_> {
        let control = self.control();
        let gso_size = usize::from(control.gso_size);
        let skip = gso_size
            .saturating_mul(control.first.into())
            .saturating_add(control.payload_offset.into());
        Payloads::new(&self.0, skip, gso_size, self.count(), control.scattered)
    }

    /// Keeps only those in `range`, counted from the first.
    #[inline]
    pub fn keep(&mut self, range: Range<u16>) {
        let control = self.control_mut();
        control.end = control.first.saturating_add(range.end).min(control.end);
        control.first = control.first.saturating_add(range.start).min(control.end);
    }

    /// Returns another view of the same datagrams by `skb_clone`, unless memory is short.
    pub fn try_clone(&self) -> Option<Self> {
        // INVARIANT: A clone has a copy of the control block and shares the data.
        self.0.try_clone().map(Self)
    }

    /// Returns the memory that they keep allocated, `skb->truesize`.
    #[inline]
    pub fn truesize(&self) -> usize {
        self.0.fields().truesize as usize
    }
}

/// A FIFO that links the skbs through their control blocks, and so never allocates.
///
/// # Invariants
///
/// `ends` are the first and last of a chain of owned [`Datagrams`], linked by `Control::next`.
#[derive(Default)]
pub struct DatagramQueue {
    ends: Option<(NonNull<sys::sk_buff>, NonNull<sys::sk_buff>)>,
}

// SAFETY: It owns only `Datagrams`, which are `Send`.
unsafe impl Send for DatagramQueue {}

impl DatagramQueue {
    /// Returns whether it holds nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_none()
    }

    /// Adds `datagrams` as the last.
    #[inline]
    pub fn push_back(&mut self, mut datagrams: Datagrams) {
        datagrams.control_mut().next = None;
        let new = datagrams.0.into_raw();
        if let Some((_, last)) = self.ends {
            // SAFETY: The queue owns `last`, whose control block holds a `Control`.
            unsafe { (*Datagrams::control_of(last.as_ptr())).next = Some(new) };
        }
        // INVARIANT: `new` ends the chain.
        self.ends = Some((self.ends.map_or(new, |(first, _)| first), new));
    }

    /// Adds `datagrams` as the first.
    #[inline]
    pub fn push_front(&mut self, mut datagrams: Datagrams) {
        datagrams.control_mut().next = self.ends.map(|(first, _)| first);
        let new = datagrams.0.into_raw();
        // INVARIANT: `new` starts the chain.
        self.ends = Some((new, self.ends.map_or(new, |(_, last)| last)));
    }

    /// Takes the first.
    #[inline]
    pub fn pop_front(&mut self) -> Option<Datagrams> {
        let (first, last) = self.ends?;
        // SAFETY: The queue owns `first`, and forgets it below.
        let datagrams = Datagrams(unsafe { Skb::from_raw(first) });
        // INVARIANT: The rest of the chain stays.
        self.ends = datagrams.control().next.map(|next| (next, last));
        Some(datagrams)
    }
}

impl Drop for DatagramQueue {
    #[inline]
    fn drop(&mut self) {
        while self.pop_front().is_some() {}
    }
}
