// SPDX-License-Identifier: GPL-2.0

//! The operations that the requester's state machine calls: the send queue, and its completions.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    random,
    rdma::{
        ah::Address,
        cq::{
            Completion,
            Opcode, //
        },
        wr::Buffers,
    },
};
use roce::{
    fault::{
        Counter,
        Status, //
    },
    key::Invalidator,
    ops::{
        OpError,
        PayloadSink,
        QpOps,
        RequesterOps,
        Verdict, //
    },
    psn::Seq,
    time::Time,
    wire::{
        Ack,
        Half,
        Middles,
        Packet,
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
    context::{
        Role,
        TaskContext,
        OVERHEAD, //
    },
    doorbell::Doorbell,
    Qp,
};
use crate::{
    queue::{
        cq::Cq,
        sq::{
            Detail,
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
    type Machine = Requester<KVVec<Slot>>;
    type Queue = SendState;

    #[inline]
    fn handle_packet(
        machine: &mut Self::Machine,
        packet: &Packet<'_>,
        run: &mut TaskContext<'_, Self>,
    ) -> Verdict {
        machine.handle_packet(packet, run)
    }

    #[inline]
    fn poll(machine: &mut Self::Machine, run: &mut TaskContext<'_, Self>) -> Option<Time> {
        let deadline = machine.poll(run);
        trace::window(&run.qp.number, &mut run.queue.traced_window, || {
            (machine.congestion_window(), machine.round_trip())
        });
        deadline
    }

    #[inline]
    fn peer_is_not_ready(machine: &Self::Machine) -> bool {
        machine.peer_is_not_ready()
    }

    #[inline]
    fn expected(machine: &Self::Machine) -> Seq {
        machine.expected()
    }

    #[inline]
    fn middles(
        machine: &Self::Machine,
        run: &TaskContext<'_, Self>,
    ) -> Option<(Middles, PayloadSink)> {
        machine.middles(run)
    }

    #[inline]
    fn handle_middles(machine: &mut Self::Machine, middles: &Middles) {
        machine.handle_middles(middles);
    }

    #[inline]
    fn cq(qp: &Qp) -> &Arc<Cq> {
        &qp.send_cq
    }

    #[inline]
    fn work(queue: &SendState, slot: usize) -> Option<&SendWqe> {
        queue.sq.work(slot)
    }

    #[inline]
    fn datagram(queue: &SendState, slot: usize) -> Option<&Address> {
        match queue.sq.detail(slot) {
            Detail::Datagram(address) => Some(address),
            _ => None,
        }
    }

    #[inline]
    fn receive(_: &SendState) -> Option<&Buffers> {
        None
    }
}

impl RequesterOps for TaskContext<'_, Requesting> {
    #[inline]
    fn fetch(&mut self, slot: usize) -> Option<Request> {
        let request = (self.budget != 0).then(|| self.queue.sq.fetch(slot, &self.qp.device))??;
        self.spend(OVERHEAD);
        Some(request)
    }

    #[inline]
    fn scatter(&mut self, slot: usize, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        let work = self.queue.sq.work(slot).ok_or(OpError::Fault)?;
        self.memory
            .scatter(&work.buffers, self.qp.memory.pd_id, offset, data)
    }

    fn execute(&mut self, slot: usize, local: &Local) -> Result<(), OpError> {
        match (local, self.queue.sq.detail(slot)) {
            (Local::Invalidate(key), _) => self.memory.invalidate(*key, Invalidator::Owner),
            (Local::Bind(request), _) => self.memory.bind(request),
            (Local::Register(request), Detail::Register(staged)) => {
                self.memory.fast_register(request, staged)
            }
            _ => Err(OpError::Fault),
        }
    }

    #[inline]
    fn complete(&mut self, slot: usize, request: &Request, status: Status) {
        let Some(work) = self.queue.sq.retire(slot) else {
            return;
        };
        let name = (work.id, work.buffers.finish());

        let opcode = match request.operation {
            Operation::Send(_) | Operation::Datagram { .. } | Operation::Invalid(_) => Opcode::Send,
            Operation::Write(..) => Opcode::Write,
            Operation::Read(_) => Opcode::Read,
            Operation::Atomic(_, Atomic::CompareSwap { .. }) => Opcode::CompareSwap,
            Operation::Atomic(_, Atomic::FetchAdd(_)) => Opcode::FetchAdd,
            Operation::Atomic(_, Atomic::Write(_)) => Opcode::AtomicWrite,
            Operation::Flush { .. } => Opcode::Flush,
            Operation::Local(Local::Register(_)) => Opcode::Register,
            Operation::Local(Local::Invalidate(_)) => Opcode::Invalidate,
            Operation::Local(Local::Bind(_)) => Opcode::Bind,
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
                network: None,
            };
            self.report(name, completion, false);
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

    fn note_resend(&mut self, reason: Counter, from: Seq, sent: Seq) {
        trace::resend(&self.qp.number, reason, from, sent);
    }

    fn share_congestion(&mut self) {
        self.qp.shared.share_congestion();
    }
}
