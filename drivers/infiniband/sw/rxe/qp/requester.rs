// SPDX-License-Identifier: GPL-2.0

//! What the sending machine asks of the kernel.

use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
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
    Requester,
    Slot, //
};

use super::{
    ops::{
        Role,
        Run,
        OVERHEAD, //
    },
    Qp, //
};
use crate::{
    cq::Cq,
    mw,
    sends::{
        Detail,
        Sends,
        Work, //
    },
    trace,
};

pub(super) struct Sending;

impl Role for Sending {
    const HALF: Half = Half::Requester;
    type Machine = Requester<KVVec<Slot>>;
    type Queue = Sends;

    #[inline]
    fn handle_packet(
        machine: &mut Self::Machine,
        packet: &Packet<'_>,
        run: &mut Run<'_, Self>,
    ) -> Verdict {
        machine.handle_packet(packet, run)
    }

    #[inline]
    fn poll(machine: &mut Self::Machine, run: &mut Run<'_, Self>) -> Option<Time> {
        let deadline = machine.poll(run);
        trace::window(run.qp, &mut run.queue.traced_window, || {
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
    fn middles(machine: &Self::Machine, run: &Run<'_, Self>) -> Option<(Middles, PayloadSink)> {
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
    fn work(queue: &Sends, slot: usize) -> Option<&Work> {
        queue.work(slot)
    }

    #[inline]
    fn datagram(queue: &Sends, slot: usize) -> Option<&Address> {
        match queue.detail(slot) {
            Detail::Datagram(address) => Some(address),
            _ => None,
        }
    }

    #[inline]
    fn receive(_: &Sends) -> Option<&Buffers> {
        None
    }
}

impl RequesterOps for Run<'_, Sending> {
    #[inline]
    fn fetch(&mut self, slot: usize) -> Option<Request> {
        let request = (self.budget != 0).then(|| self.queue.fetch(slot, self.qp))??;
        self.spend(OVERHEAD);
        Some(request)
    }

    #[inline]
    fn scatter(&mut self, slot: usize, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        let work = self.queue.work(slot).ok_or(OpError::Fault)?;
        self.memory
            .scatter(&work.buffers, self.qp.pd_id, offset, data)
    }

    fn execute(&mut self, slot: usize) -> Result<(), OpError> {
        match self.queue.detail(slot) {
            Detail::Invalidate(key) => self.memory.invalidate(*key, false),
            Detail::Bind(request) => mw::bind(request, self.qp, &mut self.memory),
            Detail::Register(request) => request.execute(self.qp.pd_id, &mut self.memory),
            _ => Err(OpError::Fault),
        }
    }

    #[inline]
    fn complete(&mut self, slot: usize, request: &Request, status: Status) {
        let Some(work) = self.queue.retire(slot) else {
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
            Operation::Local(Local::Register) => Opcode::Register,
            Operation::Local(Local::Invalidate) => Opcode::Invalidate,
            Operation::Local(Local::Bind) => Opcode::Bind,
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
                source: 0,
                immediate: None,
                invalidated: None,
                network: None,
            };
            self.report(name, completion, false);
        }
    }

    #[inline]
    fn take_ack(&mut self) -> Option<Ack> {
        self.qp.ack.take()
    }

    fn random(&mut self) -> u8 {
        let [byte, ..] = random::next_u32().to_ne_bytes();
        byte
    }

    fn note_resend(&mut self, reason: Counter, from: Seq, sent: Seq) {
        trace::resend(self.qp, reason, from, sent);
    }

    fn share_congestion(&mut self) {
        self.qp.congested.store(true, Relaxed);
    }
}
