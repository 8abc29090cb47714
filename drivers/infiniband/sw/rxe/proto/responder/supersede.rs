// SPDX-License-Identifier: GPL-2.0

//! Giving up responses that the requester no longer waits for.
//!
//! A requester that has missed a response goes back to it, ignores all that follow, and sends each
//! later request again. One that does not split its READs may have asked for more than can leave
//! before it runs out of retries. So the responses that are leaving are abandoned, and the requests
//! that wait behind them are dropped.

use core::ops::DerefMut;

use super::{
    reply::Reply,
    Responder,
    ResponderResource, //
};
use crate::{
    psn::Seq,
    qp::Transport,
    wire::{
        Half,
        Kind,
        Packet, //
    },
};

/// The position of the next response of a READ whose responses are leaving.
#[derive(Clone, Copy, Debug)]
pub struct Replying(Seq);

impl Replying {
    /// Returns whether `packet` shows that the requester has gone back to here or earlier.
    ///
    /// A SEND or WRITE does not: any response acknowledges it, so its requester misses nothing.
    #[inline]
    pub fn is_superseded_by(self, packet: &Packet<'_>) -> bool {
        let opcode = packet.opcode;
        !matches!(opcode.kind, Kind::Send | Kind::Write)
            && opcode.transport == Some(Transport::Rc)
            && opcode.half() == Half::Responder
            && packet.header.psn.near(self.0) <= self.0
    }
}

impl<S: DerefMut<Target = [ResponderResource]>> Responder<S> {
    /// Returns how far the responses have come for which packets are put off.
    ///
    /// The host should look for a later packet that supersedes them, drop all before that, and
    /// offer it. It need look at each packet only once.
    #[inline]
    pub fn replying(&self) -> Option<Replying> {
        match self.stream.reply? {
            Reply::Data(data) => Some(Replying(data.seq)),
            Reply::Original(..) => None,
        }
    }

    /// Abandons the reply if `packet` supersedes it.
    #[inline]
    pub(super) fn supersede(&mut self, packet: &Packet<'_>) {
        if self
            .replying()
            .is_some_and(|reply| reply.is_superseded_by(packet))
        {
            (self.stream.reply, self.stream.stalled) = (None, false);
        }
    }
}
