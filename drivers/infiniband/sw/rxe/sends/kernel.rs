// SPDX-License-Identifier: GPL-2.0

//! The sends that a kernel consumer has posted. Posting and taking suit any context.

use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
};
use rdma_kernel::rdma::{
    ah::Operations as _,
    wr::{
        self,
        Remote,
        SendRequest, //
    },
};
use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    fault::Status,
    qp::Qpn,
    wqe::{
        Atomic,
        Extra,
        Local,
        Operation,
        Request, //
    },
};

use super::{
    Detail,
    Work, //
};
use crate::{
    fifo::Fifo,
    Rxe, //
};

#[pin_data]
pub(crate) struct Posted {
    #[pin]
    queue: SpinLockIrq<Option<Fifo<(Request, Work, Detail)>>>,
}

impl Posted {
    /// May sleep.
    pub(super) fn new(entries: u32, size: u32) -> Result<Arc<Self>> {
        let fifo = Fifo::new(entries, || {
            Ok((
                Request::invalid(Status::Flushed),
                Work::new(size)?,
                Detail::None,
            ))
        })?;
        Arc::pin_init(
            pin_init!(Self { queue <- new_spinlock_irq!(Some(fifo)) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    #[inline]
    pub(crate) fn post(&self, posted: SendRequest<'_, Rxe>) -> Result {
        let SendRequest {
            operation,
            signaled,
            solicited,
            fence,
            sg_list,
        } = posted;
        let (operation, detail) = convert(operation)?;
        let mut queue = self.queue.lock();
        Option::as_mut(&mut queue)
            .ok_or(EINVAL)?
            .push(|(request, work, kept)| {
                sg_list.store(&mut work.buffers)?;
                let length = work.buffers.length().try_into()?;
                (*request, *kept) = (
                    Request {
                        operation,
                        length,
                        signaled,
                        solicited,
                        fence,
                    },
                    detail,
                );
                Ok(())
            })
    }

    #[inline]
    pub(super) fn take(&self, place: &mut Work, detail: &mut Detail) -> Option<Request> {
        let mut queue = self.queue.lock();
        let (request, work, kept) = Option::as_mut(&mut queue)?.pop()?;
        core::mem::swap(place, work);
        *detail = core::mem::replace(kept, Detail::None);
        Some(*request)
    }

    pub(super) fn clear(&self) {
        Option::as_mut(&mut self.queue.lock()).map(Fifo::clear);
    }

    /// May sleep.
    pub(super) fn close(&self) {
        let fifo = self.queue.lock().take();
        drop(fifo);
    }
}

#[inline]
fn convert(operation: wr::Operation<'_, Rxe>) -> Result<(Operation, Detail)> {
    let target = |remote: Remote| RemoteAddr {
        key: Key(remote.key),
        address: remote.address,
    };
    let extra = |immediate: Option<[u8; 4]>| immediate.map_or(Extra::None, Extra::Immediate);
    let plain = |operation| (operation, Detail::None);
    Ok(match operation {
        wr::Operation::Send { immediate } => plain(Operation::Send(extra(immediate))),
        wr::Operation::SendWithInvalidate { key } => {
            plain(Operation::Send(Extra::Invalidate(Key(key))))
        }
        wr::Operation::Write { remote, immediate } => {
            plain(Operation::Write(target(remote), extra(immediate)))
        }
        wr::Operation::Read { remote } => plain(Operation::Read(target(remote))),
        wr::Operation::CompareSwap {
            remote,
            compare,
            swap,
        } => plain(Operation::Atomic(
            target(remote),
            Atomic::CompareSwap { compare, swap },
        )),
        wr::Operation::FetchAdd { remote, add } => {
            plain(Operation::Atomic(target(remote), Atomic::FetchAdd(add)))
        }
        wr::Operation::Datagram {
            immediate,
            ah,
            qpn,
            qkey,
        } => (
            Operation::Datagram {
                extra: extra(immediate),
                qpn: Qpn::new(qpn),
                qkey,
            },
            Detail::Datagram(*ah.address()),
        ),
        wr::Operation::Invalidate { key } => (
            Operation::Local(Local::Invalidate),
            Detail::Invalidate(Key(key)),
        ),
        wr::Operation::Register {
            mr,
            key,
            access,
            start,
            length,
        } => (
            Operation::Local(Local::Register),
            Detail::Register(mr.registration(Key(key), Access(access), start, length)?),
        ),
    })
}
