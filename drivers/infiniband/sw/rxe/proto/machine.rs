// SPDX-License-Identifier: GPL-2.0

//! What the requester and the responder have in common, so that the same code can drive either.

use crate::{
    ops::WriteCursor,
    psn::Seq,
    time::Time,
    wire::{
        ExpectedMiddles,
        Packet, //
    },
    ReadInProgress,
};

/// What must be done with a packet once a state machine has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Free it.
    Done,
    /// It cannot be handled in this run. Pass it in again at the next, before any other. It may be
    /// dropped instead if a later duplicate READ or atomic request shows that the peer will
    /// retransmit it: see [`StateMachine::read_in_progress`].
    Again,
    /// Its PSN, given here, is beyond the expected one. Queue it if there is room, and pass it in
    /// again when [`StateMachine::expected`] equals that PSN. Free it if the expected PSN moves
    /// beyond it.
    OutOfOrder(Seq),
}

/// The state machine of one half of a QP, which calls the ops `O`.
///
/// A run gives it the packets that have arrived, through [`crate::rx::receive`], and then polls it.
pub trait StateMachine<O> {
    /// Returns the PSN of the next packet in order.
    fn expected(&self) -> Seq;

    /// Handles a packet from the QP's peer. [`Self::poll`] must follow in the same run.
    fn handle_packet(&mut self, packet: &Packet<'_>, ops: &mut O) -> Verdict;

    /// Does all that can be done now, and returns when to poll again at the latest.
    fn poll(&mut self, ops: &mut O) -> Option<Time>;

    /// Returns the MIDDLE packets that are expected next, if only their payload need be copied.
    fn fast_path(&self, ops: &O) -> Option<ExpectedMiddles>;

    /// Returns where the payload of `middles` goes, which [`Self::fast_path`] has just returned.
    fn write_cursor<'a>(
        &'a self,
        middles: &ExpectedMiddles,
        ops: &'a mut O,
    ) -> Option<impl WriteCursor>;

    /// Moves past the packets of `middles` whose payload has been copied.
    fn finish_fast_path(&mut self, middles: &ExpectedMiddles);

    /// Returns the READ, if any, whose responses keep later requests waiting.
    ///
    /// The caller should search the waiting packets with [`crate::rx::find_superseding`], and drop
    /// all before the one that it finds. It need look at each packet only once.
    fn read_in_progress(&self) -> Option<ReadInProgress> {
        None
    }

    /// Returns whether the oldest send WQE has had an RNR NAK, and no ACK since.
    fn is_in_rnr_retry(&self) -> bool {
        false
    }
}
