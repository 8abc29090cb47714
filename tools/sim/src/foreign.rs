// SPDX-License-Identifier: GPL-2.0

//! Models of other implementations, to be the peer of an RC connection.
//!
//! They share only the packet format with the core. Both go back N, and drop packets that arrive
//! out of order.

mod requester;
mod responder;
mod trial;
mod witness;

use std::collections::VecDeque;

use roce::{
    psn::{
        Psn,
        Seq, //
    },
    qp::{
        Attributes,
        State, //
    },
    time::{
        earliest,
        Time, //
    },
    wire::Half,
};

pub use self::trial::{
    trial,
    trial_with_single_acks,
    Outcome, //
};
use self::{
    requester::Requester,
    responder::Responder, //
};
use crate::{
    Frame,
    SimOps, //
};

/// Whose behaviour a [`Peer`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// The C driver of Linux 7.3, with its faults.
    CDriver,
    /// A NIC that does what the IBTA asks, and no more.
    Nic,
}

/// What both halves of a peer are given.
#[derive(Clone, Copy)]
struct Settings {
    model: Model,
    attributes: Attributes,
    start: Seq,
}

impl Settings {
    /// Returns how many READs and atomics may be outstanding.
    fn depth(&self) -> usize {
        usize::from(self.attributes.max_rd_atomic).next_power_of_two()
    }
}

/// Both halves of a foreign QP.
pub struct Peer {
    requester: Requester,
    responder: Responder,
    /// How long a half takes for each packet that it sends.
    pace: u64,
    /// When each half is free for the next.
    free_at: [Time; 2],
}

impl Peer {
    pub fn new(model: Model, attributes: Attributes, psn: u32, pace: u64) -> Self {
        let settings = Settings {
            model,
            attributes,
            start: Seq::start(Psn::new(psn)),
        };
        Self {
            requester: Requester::new(settings),
            responder: Responder::new(settings),
            pace,
            free_at: [Time(0); 2],
        }
    }

    /// Lets `half` take from `rx_queue` until it has sent a packet, and returns when to run it
    /// again.
    pub(crate) fn run(
        &mut self,
        half: Half,
        rx_queue: &mut VecDeque<Frame>,
        ops: &mut SimOps,
    ) -> Option<Time> {
        let (free_at, before) = (&mut self.free_at[half as usize], ops.tx_queue.len());
        if ops.state == State::Error {
            return None;
        }
        if ops.now >= *free_at {
            match half {
                Half::Requester => self.requester.step(rx_queue, ops),
                Half::Responder => self.responder.step(rx_queue, ops),
            }
        }
        if ops.tx_queue.len() != before {
            *free_at = ops.now.plus(self.pace);
        }
        let timer = self
            .requester
            .deadline()
            .filter(|_| half == Half::Requester);
        earliest(
            (*free_at > ops.now).then_some(*free_at),
            timer.map(|timer| timer.max(*free_at)),
        )
    }
}
