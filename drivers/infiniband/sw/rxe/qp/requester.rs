// SPDX-License-Identifier: GPL-2.0

//! The operations that the requester's state machine calls: the send queue, and its completions.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    random,
    rdma::cq::{
        Completion,
        Opcode, //
    },
};
use roce::{
    access::Access,
    counter::Counter,
    fault::Status,
    key::Invalidator,
    ops::{
        OpError,
        QpOps,
        RequesterOps,
        WriteCursor, //
    },
    psn::Seq,
    qp::Qpn,
    reason::Reason,
    wire::{
        Ack,
        Half,
        Outgoing,
        Pieces, //
    },
    wqe::{
        Atomic,
        Local,
        Operation,
        Request, //
    },
    Requester, Slot,
};

use super::{
    doorbell::Doorbell,
    task_context::{
        Role,
        TaskContext,
        BUDGET_PER_PACKET, //
    },
    Qp,
};
use crate::{
    failures::What,
    net::{
        path::Path,
        tx::TxError, //
    },
    queue::{
        cq::Cq,
        sq::{
            Operand,
            SendQueue,
            SendWqe, //
        },
    },
    trace,
};

/// What only the requester's task keeps.
pub(super) struct SendState {
    pub(super) sq: SendQueue,
    pub(super) doorbell: Doorbell,
    /// The congestion window that the tracepoint last reported.
    traced_window: u32,
}

impl SendState {
    pub(super) fn new(sq: SendQueue) -> Self {
        Self {
            sq,
            doorbell: Doorbell::default(),
            traced_window: 0,
        }
    }
}

/// The [`Role`] of the requester's task.
pub(super) struct Requesting;

impl Role for Requesting {
    const HALF: Half = Half::Requester;
    type Machine = Requester<KVVec<Slot<SendWqe>>>;
    type Queue = SendState;

    #[inline]
    fn cq(qp: &Qp) -> &Arc<Cq> {
        &qp.send_cq
    }

    #[inline]
    fn after_poll(machine: &Self::Machine, run: &mut TaskContext<'_, Self>) {
        trace::window(&run.qp.number, &mut run.queue.traced_window, || {
            (machine.congestion_window(), machine.round_trip())
        });
    }
}

// The number of slots is a power of two, and kmalloc rounds a size up to a power of two. So one
// byte more in a slot would double their memory.
static_assert!(size_of::<Slot<SendWqe>>() <= 128);

impl TaskContext<'_, Requesting> {
    /// Sends the packets straight from the SGE in which they start, as far as that has whole
    /// payloads. Otherwise sends only the first, and gathers its payload from the SGEs or the
    /// inline data.
    #[inline]
    fn push_request(
        &mut self,
        packet: &Outgoing,
        wqe: &SendWqe,
        offset: u32,
    ) -> Result<u32, TxError> {
        let (memory, pd_id) = (&mut self.memory, self.qp.memory.pd_id);
        let datagram;
        let path = match wqe.operand() {
            Operand::Datagram(address) => {
                // With a fixed remote QPN, all datagrams of this QP have one UDP source port.
                datagram = Path::new(*address, self.qp.number, Qpn::MULTICAST);
                (&datagram, true)
            }
            _ => (
                self.path.ok_or(TxError::Payload(OpError::BadAccess))?,
                false,
            ),
        };
        if self.tx.is_bulk(packet, path.0) && wqe.buffers.inline().is_none() {
            let cursor = memory.local(&wqe.buffers, pd_id, Access::NONE, offset).ok();
            if let Some(cursor) = cursor.filter(|cursor| cursor.left() >= packet.payload as usize) {
                if let count @ 1.. = self.tx.push_from(packet, path, cursor.source())? {
                    return Ok(count);
                }
            }
        }
        self.tx.push(packet, path, true, |payload| {
            memory.gather(&wqe.buffers, offset, payload)
        })
    }
}

impl RequesterOps<SendWqe> for TaskContext<'_, Requesting> {
    #[inline]
    fn next_send_wqe(&mut self, wqe: &mut SendWqe) -> Option<Request> {
        if self.budget == 0 || self.has_faults() && !self.may_fetch() {
            return None;
        }
        let request = self.queue.sq.fetch(wqe, &self.qp.device)?;
        self.spend(BUDGET_PER_PACKET);
        Some(request)
    }

    #[inline]
    fn transmit_request(
        &mut self,
        packet: &Outgoing,
        wqe: &SendWqe,
        offset: u32,
    ) -> Result<u32, OpError> {
        if self.budget == 0 {
            return Err(OpError::Again);
        }
        let result = self.push_request(packet, wqe, offset);
        self.note_sent(packet, result)
    }

    #[inline]
    fn scatter(&mut self, wqe: &SendWqe, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        self.memory
            .scatter(&wqe.buffers, self.qp.memory.pd_id, offset, data)
    }

    #[inline]
    fn write_cursor<'a>(&'a mut self, wqe: &'a SendWqe, offset: u32) -> Option<impl WriteCursor> {
        self.memory
            .local(
                &wqe.buffers,
                self.qp.memory.pd_id,
                Access::LOCAL_WRITE,
                offset,
            )
            .ok()
            .map(|cursor| cursor.sink())
    }

    fn execute(&mut self, wqe: &SendWqe, local: &Local) -> Result<(), OpError> {
        match (local, wqe.operand()) {
            (Local::Invalidate(key), _) => self.memory.invalidate(*key, Invalidator::Consumer),
            (Local::Bind(request), _) => self.memory.bind(request),
            (Local::Register(request), Operand::Register(staged)) => {
                self.memory.fast_register(request, staged)
            }
            _ => Err(OpError::BadAccess),
        }
    }

    #[inline]
    fn complete(&mut self, wqe: &mut SendWqe, request: &Request, status: Status) {
        self.queue.sq.retire(wqe);
        let wr_id = (wqe.id, wqe.buffers.finish());

        let opcode = match request.operation {
            Operation::Send(_) | Operation::Datagram { .. } | Operation::Invalid(_) => Opcode::Send,
            Operation::Write(..) => Opcode::Write,
            Operation::Read(_) => Opcode::Read,
            Operation::Atomic(_, Atomic::CompareSwap { .. }) => Opcode::CompareSwap,
            Operation::Atomic(_, Atomic::FetchAdd(_)) => Opcode::FetchAdd,
            Operation::Atomic(_, Atomic::Write(_)) => Opcode::AtomicWrite,
            Operation::Flush { .. } => Opcode::Flush,
            Operation::Local(Local::Register(_)) => Opcode::RegMr,
            Operation::Local(Local::Invalidate(_)) => Opcode::LocalInv,
            Operation::Local(Local::Bind(_)) => Opcode::BindMw,
        };
        if opcode == Opcode::Send && status == Status::Success {
            self.count(Counter::Sends);
        }
        self.note_failure(status);
        if request.signaled || status != Status::Success {
            let completion = Completion {
                status: status as u8,
                opcode,
                length: request.length,
                src_qp: 0,
                immediate: None,
                invalidated: None,
                grh: None,
            };
            self.report(wr_id, completion, false);
        }
    }

    #[inline]
    fn take_ack(&mut self) -> Option<Ack> {
        self.qp.shared.take_ack()
    }

    fn random(&mut self) -> u8 {
        let [byte, ..] = random::next_u32().to_ne_bytes();
        byte
    }

    #[cold]
    fn explain(
        &mut self,
        wqe: &SendWqe,
        request: &Request,
        status: Option<Status>,
        reason: Reason,
    ) {
        let reason = self.refine(reason);
        self.record(What::Request {
            name: request.operation.name(),
            wr_id: wqe.id,
            status,
            reason,
        });
    }

    fn note_resend(&mut self, reason: Counter, from: Seq, sent: Seq) {
        trace::resend(&self.qp.number, reason, from, sent);
    }

    fn forward_cnp(&mut self) {
        self.qp.shared.forward_cnp();
    }
}
