// SPDX-License-Identifier: GPL-2.0

//! The *ops*: what the state machines call for memory, queues, the clock and the network.
//!
//! The driver implements them for one run of a half's task, and the simulator for one QP.

use crate::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    fault::{
        Event,
        Status,
        Syndrome, //
    },
    psn::Seq,
    qp::State,
    reason::{
        Reason,
        Rejection, //
    },
    time::Time,
    wire::{
        Ack,
        Outgoing,
        Pieces, //
    },
    wqe::{
        Atomic,
        Local,
        Received,
        Request, //
    },
};

/// Why an op has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpError {
    /// It cannot be done in this run. The ops arrange for another, in which it is called again.
    Again,
    /// The key, the range or the memory behind it is bad.
    BadAccess,
}

/// Where the responder's fast path puts its payload.
#[derive(Clone, Copy, Debug)]
pub enum PayloadSink {
    /// The buffers of the current receive WQE, from this offset on.
    Receive(u32),
    /// This many bytes of the memory that the peer writes.
    Memory(RemoteAddr, usize),
}

/// Memory whose key has been checked once, so that the fast path can write many packets to it.
pub trait WriteCursor {
    /// Writes `data` after what was written last.
    ///
    /// It may fail for any reason, such as the end of an SGE. The packet is then handled by the
    /// slow path, which writes all of it again.
    fn write(&mut self, data: Pieces<'_>) -> Result<(), OpError>;
    /// The CRC routine for as long as the cursor exists: see [`crate::wire::Crc`].
    fn crc(&self, state: u32, bytes: &[u8]) -> u32;
}

/// What both halves need.
pub trait QpOps {
    /// Reads the clock.
    fn now(&self) -> Time;
    /// Returns the QP's state, which the other half may change at any time.
    fn state(&self) -> State;
    /// Moves the QP to one of the two error states, and schedules a run of both halves.
    fn enter(&mut self, state: State);
    /// Returns whether this half may flush its WQEs. It may not while the other half has moved the
    /// QP to an error state but has not yet written the error completion or raised the event, which
    /// must precede the flushes. Another run then follows.
    fn may_flush(&self) -> bool {
        true
    }
    /// Reports an asynchronous event to the consumer.
    fn raise(&mut self, event: Event);
    /// Adds one to `counter`.
    fn count(&mut self, counter: Counter);
    /// Sends an ACK, a NAK, an atomic's response or a CNP. These are never delayed for a budget.
    fn transmit_control(&mut self, packet: &Outgoing) -> Result<(), OpError>;
    /// Returns the lowest PSN in this half's out-of-order queue.
    fn first_out_of_order(&self) -> Option<Seq>;
    /// Empties this half's out-of-order queue.
    fn discard_out_of_order(&mut self);
    /// Returns whether faults may be injected into this QP.
    fn has_faults(&self) -> bool {
        false
    }
    /// Returns the NAK that is injected for the RC request which starts at `seq`, if one is. It is
    /// called only while [`Self::has_faults`], and perhaps again for a request that has had none.
    fn injected_nak(&mut self, _seq: Seq) -> Option<Syndrome> {
        None
    }
}

/// What a [`crate::Requester`] needs.
///
/// `W` is the part of a send WQE that only the ops understand, such as its ID and its SGEs. The
/// requester keeps it in a [`crate::Slot`] until the WQE completes.
pub trait RequesterOps<W>: QpOps {
    /// Takes the next WQE off the send queue. Stores its ID and SGEs in `wqe`, and returns what the
    /// transport needs.
    fn next_send_wqe(&mut self, wqe: &mut W) -> Option<Request>;
    /// Sends the packets that `packet` stands for, with their payload from `offset` in the buffers
    /// of `wqe`. Returns how many it has sent, which is at least one. Any of them may still be
    /// lost.
    fn transmit_request(&mut self, packet: &Outgoing, wqe: &W, offset: u32)
        -> Result<u32, OpError>;
    /// Writes a response's data at `offset` in the buffers of `wqe`.
    fn scatter(&mut self, wqe: &W, offset: u32, data: Pieces<'_>) -> Result<(), OpError>;
    /// Returns a cursor at `offset` in the buffers of the READ `wqe`, if the fast path can use
    /// them.
    fn write_cursor<'a>(&'a mut self, wqe: &'a W, offset: u32) -> Option<impl WriteCursor>;
    /// Executes `local`, the operation of `wqe`.
    fn execute(&mut self, wqe: &W, local: &Local) -> Result<(), OpError>;
    /// Retires the oldest WQE, with a completion if it has failed or is signalled.
    fn complete(&mut self, wqe: &mut W, request: &Request, status: Status);
    /// Passes a CNP on to this QP's responder, whose READ responses may be the packets that were
    /// marked.
    fn forward_cnp(&mut self);
    /// Takes the ACK that [`ResponderOps::share_ack`] has left, unless that has been withdrawn.
    fn take_ack(&mut self) -> Option<Ack>;
    /// Returns a random number, for the jitter of timers.
    fn random(&mut self) -> u8;
    /// Records why `wqe` will fail with `status` or, without one, why it makes no progress.
    ///
    /// After [`OpError::BadAccess`] the reason is [`Reason::BadMemory`]. The ops may know better.
    fn explain(&mut self, wqe: &W, request: &Request, status: Option<Status>, reason: Reason);
    /// Traces a retransmission that starts at `from`, when all before `sent` had been sent.
    fn note_resend(&mut self, _reason: Counter, _from: Seq, _sent: Seq) {}
}

/// What a [`crate::Responder`] needs.
pub trait ResponderOps: QpOps {
    /// Takes the next receive WQE off its queue as the *current* one, and returns its size. A
    /// malformed WQE is taken too, and its error status is returned.
    ///
    /// A WQE that is smaller than `min_size` stays in the queue, and only its size is returned. UD
    /// uses that, so that a datagram which is too long consumes no WQE.
    fn next_recv_wqe(&mut self, min_size: u32) -> Option<Result<u32, Status>>;
    /// Writes at `offset` in the buffers of the current receive WQE.
    fn scatter(&mut self, offset: u32, data: Pieces<'_>) -> Result<(), OpError>;
    /// Returns the IP header of the packet that is being handled, as the GRH of a UD receive.
    fn network_header(&self) -> [u8; 40];
    /// Completes the current receive WQE.
    fn complete(&mut self, received: &Received);
    /// Checks that the peer may use `length` bytes at `target`. `None` checks only the R_Key and
    /// its rights, for a FLUSH whose selectivity level is the whole MR.
    fn check(
        &mut self,
        target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError>;
    /// Writes the payload of a WRITE.
    fn write(&mut self, target: RemoteAddr, data: Pieces<'_>) -> Result<(), OpError>;
    /// Returns a cursor at the start of `sink`, if the fast path can use that memory.
    fn write_cursor(&mut self, sink: PayloadSink) -> Option<impl WriteCursor>;
    /// Sends the READ responses that `packet` stands for, with their payload from `target`. Returns
    /// how many it has sent, which is at least one. Without a payload, `target` is not checked.
    fn transmit_response(&mut self, packet: &Outgoing, target: RemoteAddr) -> Result<u32, OpError>;
    /// Executes an atomic, and returns the original value of its word.
    fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError>;
    /// Invalidates the key of a SEND with invalidate.
    fn invalidate(&mut self, key: Key) -> Result<(), OpError>;
    /// Records why a request is not executed, like [`RequesterOps::explain`].
    fn explain(&mut self, rejection: Rejection, reason: Reason);
    /// Returns whether [`RequesterOps::forward_cnp`] was called since the last time.
    fn take_cnp(&mut self) -> bool;
    /// Leaves `ack` for the requester to send ahead of its next WQE, in place of any earlier ACK.
    /// It must not overtake a packet that this half has transmitted.
    fn share_ack(&mut self, ack: Ack);
    /// Arranges for the shared ACK to be withdrawn once this run's packets have been sent,
    /// including any that are transmitted after this call.
    fn withdraw_ack(&mut self);
    /// Sends at once any packets of this half that the ops are gathering into a batch.
    fn send_batch(&mut self) {}
}
