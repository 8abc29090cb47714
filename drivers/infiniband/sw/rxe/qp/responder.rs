// SPDX-License-Identifier: GPL-2.0

//! The operations that the responder's state machine calls: the receive queue, its completions, and
//! the peer's access to memory.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::rdma::cq::{
    self,
    Completion,
    GrhInfo,
    Opcode, //
};
use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    fault::Status,
    key::Invalidator,
    ops::{
        OpError,
        PayloadSink,
        QpOps,
        ResponderOps,
        WriteCursor, //
    },
    qp::{
        State,
        Transport, //
    },
    reason::{
        Reason,
        Rejection, //
    },
    wire::{
        Ack,
        Half,
        Outgoing,
        Pieces, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Received, //
    },
    Responder, SavedAtomicResult,
};

use super::{
    task_context::{
        Role,
        TaskContext,
        BUDGET_PER_PACKET, //
    },
    Qp,
};
use crate::{
    failures::What,
    queue::{
        cq::Cq,
        rq::RecvWqe, //
    },
};

/// The [`Role`] of the responder's task.
pub(super) struct Responding;

impl Role for Responding {
    const HALF: Half = Half::Responder;
    type Machine = Responder<KVec<SavedAtomicResult>>;
    type Queue = RecvWqe;

    #[inline]
    fn cq(qp: &Qp) -> &Arc<Cq> {
        &qp.receive_cq
    }

    #[inline]
    fn after_poll(_: &Self::Machine, run: &mut TaskContext<'_, Self>) {
        if run.qp.expects_late_receives() {
            run.qp.join_sweep();
        }
    }
}

impl ResponderOps for TaskContext<'_, Responding> {
    #[inline]
    fn next_recv_wqe(&mut self, min_size: u32) -> Option<Result<u32, Status>> {
        // The budget limits only the flushing of WQEs. If it withheld one from a packet, the peer
        // would get an RNR NAK.
        if self.state() == State::Error {
            (self.budget != 0).then(|| self.spend(BUDGET_PER_PACKET))?;
        }
        self.qp.rq.take(self.queue, min_size)
    }

    #[inline]
    fn scatter(&mut self, offset: u32, data: Pieces<'_>) -> Result<(), OpError> {
        self.memory
            .scatter(&self.queue.buffers, self.qp.rq.pd_id, offset, data)
    }

    fn network_header(&self) -> [u8; 40] {
        self.origin.map_or([0; 40], |origin| {
            cq::grh(&origin.flow, origin.size.try_into().unwrap_or(0))
        })
    }

    #[inline]
    fn complete(&mut self, received: &Received) {
        let success = received.status == Status::Success;
        if success {
            self.count(Counter::Receives);
        }
        self.note_failure(received.status);
        let origin = self
            .origin
            .as_ref()
            .filter(|_| success && self.qp.transport == Transport::Ud);
        let mut completion = Completion {
            status: received.status as u8,
            opcode: if received.is_write_with_imm {
                Opcode::ReceiveRdmaWithImm
            } else {
                Opcode::Receive
            },
            length: received.length,
            src_qp: received.source.get(),
            immediate: None,
            invalidated: None,
            grh: origin.map(|origin| GrhInfo {
                ipv4: origin.flow.ipv4().is_some(),
                vlan: origin.vlan,
            }),
        };
        match received.imm_or_ieth {
            ImmOrIeth::None => {}
            ImmOrIeth::Immediate(data) => completion.immediate = Some(data),
            ImmOrIeth::Invalidate(key) => completion.invalidated = Some(key.0),
        }
        let wr_id = (self.queue.id, self.queue.buffers.finish());
        self.report(wr_id, completion, received.solicited);
    }

    #[inline]
    fn check(
        &mut self,
        target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError> {
        self.memory.check(target, length, access)
    }

    #[inline]
    fn write(&mut self, target: RemoteAddr, data: Pieces<'_>) -> Result<(), OpError> {
        self.memory
            .remote(target, data.len(), Access::REMOTE_WRITE)?
            .write(data)
    }

    #[inline]
    fn write_cursor(&mut self, sink: PayloadSink) -> Option<impl WriteCursor> {
        let (memory, buffers) = (&mut self.memory, &self.queue.buffers);
        match sink {
            PayloadSink::Receive(offset) => {
                memory.local(buffers, self.qp.rq.pd_id, Access::LOCAL_WRITE, offset)
            }
            PayloadSink::Memory(target, length) => {
                memory.remote(target, length, Access::REMOTE_WRITE)
            }
        }
        .ok()
        .map(|cursor| cursor.sink())
    }

    #[inline]
    fn transmit_response(&mut self, packet: &Outgoing, target: RemoteAddr) -> Result<u32, OpError> {
        if self.budget == 0 {
            return Err(OpError::Again);
        }
        let path = self.path.ok_or(OpError::BadAccess)?;
        let result = match (packet.payload as usize).wrapping_mul(packet.count as usize) {
            0 => self.tx.push_empty(packet, path),
            length => {
                let mut cursor = self.memory.remote(target, length, Access::REMOTE_READ)?;
                let (bulk, path) = (self.tx.is_bulk(packet, path), (path, false));
                match bulk.then(|| self.tx.push_from(packet, path, cursor.source())) {
                    None | Some(Ok(0)) => self.tx.push(packet, path, true, |out| cursor.read(out)),
                    Some(result) => result,
                }
            }
        };
        self.note_sent(packet, result)
    }

    fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError> {
        self.memory.atomic(target, atomic)
    }

    fn invalidate(&mut self, key: Key) -> Result<(), OpError> {
        self.memory.invalidate(key, Invalidator::Peer)
    }

    #[cold]
    fn explain(&mut self, rejection: Rejection, reason: Reason) {
        let reason = self.refine(reason);
        self.record(What::Incoming(rejection, self.queue.id, reason));
    }

    #[inline]
    fn share_ack(&mut self, ack: Ack) {
        // The responses in the open batch leave first, since the ACK must not overtake them.
        self.tx.flush();
        self.withdraw_ack_after_tx = false;
        self.qp.shared.share_ack(ack);
    }

    #[inline]
    fn withdraw_ack(&mut self) {
        self.withdraw_ack_after_tx = true;
    }

    fn send_batch(&mut self) {
        self.tx.flush();
    }

    #[inline]
    fn take_cnp(&mut self) -> bool {
        self.qp.shared.take_cnp()
    }
}
