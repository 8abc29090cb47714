// SPDX-License-Identifier: GPL-2.0

//! Abandoning READ responses that the requester no longer waits for.
//!
//! A requester that has missed a response goes back to that PSN, ignores all later responses, and
//! retransmits each later request (IBTA). One that has no congestion window, like a NIC, does not
//! split its READs. It may have asked for more data than we can send before it runs out of retries.
//! So we choose to let its duplicate request *supersede* what came before: the responses that are
//! being sent are abandoned, and the requests that wait behind them are dropped.

use core::ops::DerefMut;

use super::{
    response::Response,
    Responder,
    SavedAtomicResult, //
};
use crate::{
    psn::Seq,
    qp::Transport,
    wire::{
        Half,
        Packet,
        PacketKind, //
    },
};

/// A READ whose responses are being sent. It holds the PSN of the next response.
#[derive(Clone, Copy, Debug)]
pub struct ReadInProgress(Seq);

impl ReadInProgress {
    /// Returns whether `packet` shows that the requester has gone back to this PSN or an earlier
    /// one.
    ///
    /// A duplicate SEND or WRITE does not show that. Any of the READ's responses acknowledges it,
    /// so the requester may simply not have got the first of them yet.
    #[inline]
    pub(crate) fn is_superseded_by(self, packet: &Packet<'_>) -> bool {
        let opcode = packet.opcode;
        !matches!(opcode.kind, PacketKind::Send | PacketKind::Write)
            && opcode.transport == Some(Transport::Rc)
            && opcode.half() == Half::Responder
            && packet.header.psn.near(self.0) <= self.0
    }
}

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    #[inline]
    pub(super) fn sending_read(&self) -> Option<ReadInProgress> {
        match self.stream.response? {
            Response::Read(data) => Some(ReadInProgress(data.seq)),
            Response::AtomicAck(..) => None,
        }
    }

    /// Abandons the response in progress if `packet` supersedes it.
    #[inline]
    pub(super) fn supersede(&mut self, packet: &Packet<'_>) {
        if self
            .sending_read()
            .is_some_and(|response| response.is_superseded_by(packet))
        {
            self.stream.response = None;
        }
    }
}
