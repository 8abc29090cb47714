// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel consumers, and buffers that hold what any request points to.
//!
//! With virtual DMA a consumer's address is a kernel pointer. Only a [`Buffers`] that was filled
//! from its request gives access to that memory, and giving up the [`Cookie`], without which there
//! is no completion, ends that access. That the consumer keeps the memory alive until then is
//! trusted, as it is by every driver. All of this works in any context.

use core::slice;

use kernel::prelude::*;
use rdma_sys as sys;
use zerocopy_derive::{
    Immutable,
    KnownLayout, //
};

use super::{
    ah,
    mr,
    object::errno,
    Driver, //
};
use crate::span::Span;

/// The local key with which a kernel consumer names memory by its address alone.
pub const DMA_KEY: u32 = 1;

/// A scatter/gather element.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct Sge {
    /// The first byte.
    pub address: u64,
    /// The number of bytes.
    pub length: u32,
    /// The local key.
    pub key: u32,
}

static_assert!(size_of::<Sge>() == size_of::<sys::ib_sge>());

impl Sge {
    /// # Safety
    ///
    /// `first` must point at `count` elements that nobody changes within `'a`.
    #[inline]
    pub(super) unsafe fn list<'a>(first: *const sys::ib_sge, count: usize) -> &'a [Self] {
        match count {
            0 => &[],
            // SAFETY: The layouts agree, and the caller guarantees the rest.
            _ => unsafe { slice::from_raw_parts(first.cast(), count) },
        }
    }
}

/// What a kernel consumer knows its request by.
pub struct Cookie(u64);

impl Cookie {
    pub(super) fn into_raw(self) -> u64 {
        self.0
    }
}

/// The SGEs or the inline data of one request, in memory that is allocated once.
///
/// # Invariants
///
/// While `cookie` is set and `inline` is not, `used` bytes hold the SGEs of that kernel request.
pub struct Buffers {
    bytes: KVec<u8>,
    cookie: Option<Cookie>,
    used: u16,
    inline: bool,
}

impl Buffers {
    /// Allocates room for `size` bytes of either. May sleep.
    pub fn new(size: u16) -> Result<Self> {
        let bytes = KVec::from_elem(0, size.into(), GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            bytes,
            cookie: None,
            used: 0,
            inline: false,
        })
    }

    /// Forgets the last request, and lends `size` bytes for a process's SGEs or `inline` data.
    #[inline]
    pub fn refill(&mut self, size: usize, inline: bool) -> Option<&mut [u8]> {
        (self.cookie, self.used, self.inline) = (None, 0, inline);
        let bytes = self.bytes.get_mut(..size)?;
        self.used = size.try_into().ok()?;
        Some(bytes)
    }

    #[inline]
    fn contents(&self) -> &[u8] {
        self.bytes.get(..self.used.into()).unwrap_or(&[])
    }

    /// Returns the data, if it is inline.
    #[inline]
    pub fn inline(&self) -> Option<&[u8]> {
        self.inline.then(|| self.contents())
    }

    /// Returns the SGEs.
    #[inline]
    pub fn sges(&self) -> &[Sge] {
        let sges = <[Sge]>::ref_from_bytes(self.contents()).ok();
        sges.filter(|_| !self.inline).unwrap_or(&[])
    }

    /// Returns the size of all the data.
    #[inline]
    pub fn length(&self) -> u64 {
        // There are too few of them for the sum to wrap.
        let add = |sum: u64, sge: &Sge| sum.wrapping_add(sge.length.into());
        if self.inline {
            self.used.into()
        } else {
            self.sges().iter().fold(0, add)
        }
    }

    /// Returns the memory of the SGE at `index`, if a kernel consumer gave it with [`DMA_KEY`].
    #[inline]
    pub fn direct(&self, index: usize) -> Option<Span<'_>> {
        self.cookie.as_ref()?;
        let sge = self.sges().get(index).filter(|sge| sge.key == DMA_KEY)?;
        let start = usize::try_from(sge.address).ok()? as *mut u8;
        // SAFETY: The consumer has mapped the memory for this request, which has not completed.
        Some(unsafe { Span::new(start, sge.length as usize, true) })
    }

    /// Ends the request, and returns its cookie if it was a kernel consumer's.
    #[inline]
    pub fn finish(&mut self) -> Option<Cookie> {
        self.used = 0;
        self.cookie.take()
    }
}

/// The buffers of a request that is being posted.
pub struct Loan<'a> {
    id: u64,
    sges: &'a [Sge],
    inline: bool,
}

impl Loan<'_> {
    /// Stores the SGEs or, for an inline send, the data. Fails if `buffers` has too little room.
    #[inline]
    pub fn store(self, buffers: &mut Buffers) -> Result {
        if self.inline {
            let size = self
                .sges
                .iter()
                .fold(0usize, |sum, sge| sum.saturating_add(sge.length as usize));
            let mut room = buffers.refill(size, true).ok_or(EINVAL)?;
            for sge in self.sges {
                // SAFETY: The addresses of an inline send are pointers, valid during the post.
                let data = unsafe {
                    Span::new(
                        usize::try_from(sge.address)? as *mut u8,
                        sge.length as usize,
                        false,
                    )
                };
                let copied = data.read(room);
                room = room.get_mut(copied..).ok_or(EINVAL)?;
            }
        } else {
            let room = buffers
                .refill(size_of_val(self.sges), false)
                .ok_or(EINVAL)?;
            self.sges.write_to(room).map_err(|_| EINVAL)?;
        }
        // INVARIANT: They were just copied from this request.
        buffers.cookie = Some(Cookie(self.id));
        Ok(())
    }
}

/// Memory of the peer.
#[derive(Clone, Copy)]
pub struct Remote {
    /// The address of the first byte.
    pub address: u64,
    /// The remote key.
    pub key: u32,
}

/// What a kernel consumer's send request does.
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum Operation<'a, D: Driver> {
    Send {
        immediate: Option<[u8; 4]>,
    },
    SendWithInvalidate {
        key: u32,
    },
    Datagram {
        immediate: Option<[u8; 4]>,
        ah: &'a D::Ah,
        qpn: u32,
        qkey: u32,
    },
    Write {
        remote: Remote,
        immediate: Option<[u8; 4]>,
    },
    Read {
        remote: Remote,
    },
    CompareSwap {
        remote: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd {
        remote: Remote,
        add: u64,
    },
    Invalidate {
        key: u32,
    },
    Register {
        mr: &'a D::Mr,
        key: u32,
        access: u32,
        start: u64,
        length: u64,
    },
}

/// A kernel consumer's send request.
pub struct SendRequest<'a, D: Driver> {
    /// What it does.
    pub operation: Operation<'a, D>,
    /// Whether success makes a completion.
    pub signaled: bool,
    /// Whether the receiver is to get a solicited event.
    pub solicited: bool,
    /// Whether it is fenced.
    pub fence: bool,
    /// Its buffers.
    pub loan: Loan<'a>,
}

impl<D: Driver> SendRequest<'_, D> {
    /// # Safety
    ///
    /// `raw` must be a request for a QP of `D`, a `datagram` one or not, that is being posted for
    /// as long as the result lives.
    #[inline]
    pub(super) unsafe fn parse(raw: *const sys::ib_send_wr, datagram: bool) -> Result<Self> {
        // SAFETY: Guaranteed by the caller.
        let head = unsafe { &*raw };
        // SAFETY: Both members are plain integers.
        let (id, value) = unsafe { (head.__bindgen_anon_1.wr_id, head.ex.invalidate_rkey) };
        let with_data = matches!(
            head.opcode,
            sys::IB_WR_SEND_WITH_IMM | sys::IB_WR_RDMA_WRITE_WITH_IMM
        );
        let immediate = with_data.then(|| value.to_ne_bytes());
        let operation = match head.opcode {
            sys::IB_WR_SEND | sys::IB_WR_SEND_WITH_IMM if datagram => {
                // SAFETY: Such a request is the start of this structure.
                let ud = unsafe { &*raw.cast::<sys::ib_ud_wr>() };
                if ud.ah.is_null() {
                    return Err(EINVAL);
                }
                // SAFETY: The consumer keeps a handle of this device.
                let ah = unsafe { ah::state::<D>(ud.ah) };
                Operation::Datagram {
                    immediate,
                    ah,
                    qpn: ud.remote_qpn,
                    qkey: ud.remote_qkey,
                }
            }
            sys::IB_WR_SEND | sys::IB_WR_SEND_WITH_IMM => Operation::Send { immediate },
            sys::IB_WR_SEND_WITH_INV => Operation::SendWithInvalidate { key: value },
            sys::IB_WR_RDMA_WRITE | sys::IB_WR_RDMA_WRITE_WITH_IMM | sys::IB_WR_RDMA_READ => {
                // SAFETY: Such a request is the start of this structure.
                let rdma = unsafe { &*raw.cast::<sys::ib_rdma_wr>() };
                let remote = Remote {
                    address: rdma.remote_addr,
                    key: rdma.rkey,
                };
                match head.opcode {
                    sys::IB_WR_RDMA_READ => Operation::Read { remote },
                    _ => Operation::Write { remote, immediate },
                }
            }
            sys::IB_WR_ATOMIC_CMP_AND_SWP | sys::IB_WR_ATOMIC_FETCH_AND_ADD => {
                // SAFETY: Such a request is the start of this structure.
                let atomic = unsafe { &*raw.cast::<sys::ib_atomic_wr>() };
                let remote = Remote {
                    address: atomic.remote_addr,
                    key: atomic.rkey,
                };
                match head.opcode {
                    sys::IB_WR_ATOMIC_FETCH_AND_ADD => Operation::FetchAdd {
                        remote,
                        add: atomic.compare_add,
                    },
                    _ => Operation::CompareSwap {
                        remote,
                        compare: atomic.compare_add,
                        swap: atomic.swap,
                    },
                }
            }
            sys::IB_WR_LOCAL_INV => Operation::Invalidate { key: value },
            sys::IB_WR_REG_MR => {
                // SAFETY: Such a request is the start of this structure.
                let register = unsafe { &*raw.cast::<sys::ib_reg_wr>() };
                // SAFETY: The consumer keeps a region of this device, and has set its range.
                let (start, length) = unsafe { ((*register.mr).iova, (*register.mr).length) };
                // SAFETY: As above.
                let mr = unsafe { mr::state::<D>(register.mr) };
                Operation::Register {
                    mr,
                    key: register.key,
                    access: register.access as u32,
                    start,
                    length,
                }
            }
            _ => return Err(EINVAL),
        };
        let has = |flag| head.send_flags & flag != 0;
        let (inline, count) = match operation {
            Operation::Invalidate { .. } | Operation::Register { .. } => (false, 0),
            Operation::Read { .. } | Operation::CompareSwap { .. } | Operation::FetchAdd { .. } => {
                (false, head.num_sge)
            }
            _ => (has(sys::IB_SEND_INLINE), head.num_sge),
        };
        // SAFETY: The request has that many.
        let sges = unsafe { Sge::list(head.sg_list, count.try_into()?) };
        Ok(Self {
            operation,
            signaled: has(sys::IB_SEND_SIGNALED),
            solicited: has(sys::IB_SEND_SOLICITED),
            fence: has(sys::IB_SEND_FENCE),
            loan: Loan { id, sges, inline },
        })
    }
}

/// Gives `post` each of a chain of receives, until it fails.
///
/// # Safety
///
/// The arguments must be those of a kernel consumer's call to post receives.
#[inline]
pub(super) unsafe fn post_receives(
    mut next: *const sys::ib_recv_wr,
    failed: *mut *const sys::ib_recv_wr,
    post: impl Fn(Loan<'_>) -> Result,
) -> c_int {
    let result = errno(|| {
        // SAFETY: The chain is valid during the call.
        while let Some(raw) = unsafe { next.as_ref() } {
            // SAFETY: The request has that many.
            let sges = unsafe { Sge::list(raw.sg_list, raw.num_sge.try_into()?) };
            // SAFETY: Both members are plain integers.
            let id = unsafe { raw.__bindgen_anon_1.wr_id };
            // A request may be freed as soon as it is queued, by the handler of its completion.
            let following = raw.next;
            post(Loan {
                id,
                sges,
                inline: false,
            })?;
            next = following;
        }
        Ok(())
    });
    if result != 0 {
        // SAFETY: The core passes room for the pointer.
        unsafe { failed.write(next) };
    }
    result
}

/// Refuses requests that a process has passed in a command: they would be trusted as the kernel's.
///
/// # Safety
///
/// `failed` must be valid for a write.
pub(super) unsafe fn refuse<T>(first: *const T, failed: *mut *const T) -> c_int {
    // SAFETY: Guaranteed by the caller.
    unsafe { failed.write(first) };
    EINVAL.to_errno()
}
