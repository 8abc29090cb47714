// SPDX-License-Identifier: GPL-2.0

//! The send queue of a kernel consumer. WQEs are posted and taken in any context.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    rdma::wr::SgList,
    refusal::Refusal,
    refuse,
};
use roce::wqe::Request;

use super::{
    Operand,
    SendWqe, //
};
use crate::queue::fifo::Fifo;

/// The WQEs that have been posted and not yet fetched. `None` once the QP is destroyed.
#[pin_data]
pub(crate) struct KernelSq {
    #[pin]
    queue: SpinLockIrq<Option<Fifo<(Request, SendWqe)>>>,
}

impl KernelSq {
    /// May sleep.
    pub(super) fn new(entries: u32, size: u32) -> Result<Arc<Self>> {
        let fifo = Fifo::new(entries, || Ok((Request::UNUSED, SendWqe::new(size, true)?)))?;
        Arc::pin_init(
            pin_init!(Self { queue <- new_spinlock_irq!(Some(fifo)) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    /// Queues `request`, with the length of `sg_list`. Fails with `ENOMEM` if the queue is full.
    #[inline]
    pub(crate) fn post(
        &self,
        request: Request,
        operand: Operand,
        sg_list: SgList<'_>,
    ) -> Result<(), Refusal> {
        let mut queue = self.queue.lock();
        Option::as_mut(&mut queue)
            .ok_or_else(Refusal::bug)?
            .push(|(queued, wqe)| {
                let length = sg_list.length();
                let length = length.try_into().map_err(|_| {
                    refuse!(
                        EINVAL,
                        "message_length",
                        "the SGEs add up to {length} bytes",
                        length
                    )
                })?;
                // Nothing may fail after this, which accepts the request.
                sg_list.store(&mut wqe.buffers)?;
                *queued = Request { length, ..request };
                wqe.set_operand(operand);
                Ok(())
            })
    }

    /// Takes the oldest WQE. It is exchanged with `wqe`, so that its SGEs need not be copied.
    #[inline]
    pub(super) fn take(&self, wqe: &mut SendWqe) -> Option<Request> {
        let mut queue = self.queue.lock();
        let (request, queued) = Option::as_mut(&mut queue)?.pop()?;
        core::mem::swap(wqe, queued);
        Some(*request)
    }

    pub(super) fn pending(&self) -> u32 {
        Option::as_ref(&self.queue.lock()).map_or(0, Fifo::pending)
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
