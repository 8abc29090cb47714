// SPDX-License-Identifier: GPL-2.0

//! What the machines ask of whoever runs them.

use crate::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    fault::{
        Counter,
        Event,
        Status, //
    },
    psn::Seq,
    qp::State,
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

/// Why the host did not do as it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpError {
    /// Not now. The host sees to it that the machine runs again, and is then asked again.
    Again,
    /// The key, the range or the memory behind it is bad.
    Fault,
}

/// What the host must do with a packet that it has offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Free it.
    Done,
    /// Offer it again at the next run, before any other, unless it is superseded: see
    /// [`crate::Responder::replying`].
    Again,
    /// It is early. Keep it if there is room, and offer it again once the machine's `expected`
    /// equals this position. Free it once that has passed.
    Hold(Seq),
}

/// Where the payload of a packet comes from.
#[derive(Clone, Copy, Debug)]
pub enum PayloadSource {
    /// It has none, and the host never delays it.
    Control,
    /// The buffers of a send request, which also holds a datagram's address.
    Request {
        /// The request.
        slot: usize,
        /// The offset in its buffers.
        offset: u32,
    },
    /// Memory that the peer reads.
    Memory(RemoteAddr),
}

/// Where the data of a run of [`crate::wire::Middles`] goes.
#[derive(Clone, Copy, Debug)]
pub enum PayloadSink {
    /// The current receive, from this offset on.
    Receive(u32),
    /// Memory that the peer writes.
    Memory(RemoteAddr),
    /// The buffers of a READ.
    Request {
        /// The request.
        slot: usize,
        /// The offset in its buffers.
        offset: u32,
    },
}

/// What both halves need.
pub trait QpOps {
    /// Reads the clock.
    fn now(&self) -> Time;
    /// Returns the QP's state, which the other half may change at any time.
    fn state(&self) -> State;
    /// Moves the QP to one of the two error states, and has both halves run.
    fn enter(&mut self, state: State);
    /// Returns false while the other half has stopped the QP and not yet reported why, which a
    /// flush must not overtake. This half is then run again.
    fn may_flush(&self) -> bool {
        true
    }
    /// Tells the QP's owner.
    fn raise(&mut self, event: Event);
    /// Adds one to `counter`.
    fn count(&mut self, counter: Counter);
    /// Sends a run of packets, or at least its first, and returns how many. Whatever happens to
    /// those afterwards is loss.
    fn transmit(&mut self, packet: &Outgoing, source: PayloadSource) -> Result<u32, OpError>;
    /// Returns the lowest position among the packets held for this half.
    fn first_out_of_order(&self) -> Option<Seq>;
    /// Frees the packets held for this half.
    fn discard_out_of_order(&mut self);
}

/// What a [`crate::Requester`] needs. Slots are indices into its window.
pub trait RequesterOps: QpOps {
    /// Takes the next request off the send queue, and keeps its buffers under `slot`.
    ///
    /// At most two requests have been fetched and not begun, and those are in adjacent slots.
    fn fetch(&mut self, slot: usize) -> Option<Request>;
    /// Writes a response's data at `offset` in the buffers of `slot`.
    fn scatter(&mut self, slot: usize, offset: u32, data: Pieces<'_>) -> Result<(), OpError>;
    /// Carries out the local operation in `slot`.
    fn execute(&mut self, slot: usize, local: &Local) -> Result<(), OpError>;
    /// Ends the oldest request, with a completion if it failed or is signalled.
    fn complete(&mut self, slot: usize, request: &Request, status: Status);
    /// Passes a congestion notification on to the responder, which sends READ data.
    fn share_congestion(&mut self);
    /// Takes what [`ResponderOps::share_ack`] has left, unless that has been withdrawn.
    fn take_ack(&mut self) -> Option<Ack>;
    /// Returns a random number, for the jitter of timers.
    fn random(&mut self) -> u8;
    /// Tells an observer that the sender goes back to `from`, with all before `sent` on the wire.
    fn note_resend(&mut self, _reason: Counter, _from: Seq, _sent: Seq) {}
}

/// What a [`crate::Responder`] needs.
pub trait ResponderOps: QpOps {
    /// Returns the size of the next receive or what is wrong with it, and takes it unless that
    /// size is below `least`.
    fn fetch(&mut self, least: u32) -> Option<Result<u32, Status>>;
    /// Writes at `offset` in the current receive.
    fn scatter(&mut self, offset: u32, data: Pieces<'_>) -> Result<(), OpError>;
    /// Returns the IP header of the packet on offer, in the form that starts a datagram's receive.
    fn network_header(&self) -> [u8; 40];
    /// Ends the current receive.
    fn complete(&mut self, received: &Received);
    /// Checks that the peer may use `length` bytes at `target` or, without one, its whole region.
    fn check(
        &mut self,
        target: RemoteAddr,
        length: Option<u32>,
        access: Access,
    ) -> Result<(), OpError>;
    /// Writes for the peer.
    fn write(&mut self, target: RemoteAddr, data: Pieces<'_>) -> Result<(), OpError>;
    /// Changes a word for the peer, and returns what it held.
    fn atomic(&mut self, target: RemoteAddr, atomic: Atomic) -> Result<u64, OpError>;
    /// Invalidates a key for the peer.
    fn invalidate(&mut self, key: Key) -> Result<(), OpError>;
    /// Returns whether [`RequesterOps::share_congestion`] was called since the last time.
    fn take_congestion(&mut self) -> bool;
    /// Leaves `ack` for the sender, in place of any other. It must not overtake a packet that this
    /// half has transmitted.
    fn share_ack(&mut self, ack: Ack);
    /// Takes that back, once all that this half transmits in this run has left.
    fn withdraw_ack(&mut self);
    /// Lets all that this half has transmitted leave now, if the host gathers packets.
    fn flush(&mut self) {}
}
