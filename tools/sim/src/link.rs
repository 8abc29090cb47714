// SPDX-License-Identifier: GPL-2.0

//! One direction of a network.

use std::collections::BTreeMap;

use fastrand::Rng;
use roce::time::Time;

/// What Ethernet, IPv4 and UDP add to a packet.
const FRAMING: u64 = 46;

/// A slow hop with a queue before it.
#[derive(Clone, Copy, Debug)]
pub struct Bottleneck {
    /// Its speed, in Mbit/s.
    pub rate: u64,
    /// A packet that would wait for longer than this is dropped.
    pub drop_after: u64,
    /// A packet that waits for longer than this is marked.
    pub mark_after: u64,
}

/// What a link does to packets. Chances are from 0 to 1, and times in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkModel {
    pub delay: u64,
    pub loss: f64,
    pub duplication: f64,
    /// The chance that a packet's delay is anything from zero to twice the usual.
    pub reordering: f64,
    pub bottleneck: Option<Bottleneck>,
}

/// A packet on its way to the connection with this index.
#[derive(Clone)]
pub struct Frame {
    pub connection: usize,
    pub bytes: Vec<u8>,
    /// Whether it has an ECN congestion mark.
    pub marked: bool,
    /// Whether a bit will be flipped after its ICRC has been computed.
    pub damaged: bool,
}

impl Frame {
    /// Returns an intact packet for the first connection.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            connection: 0,
            bytes,
            marked: false,
            damaged: false,
        }
    }
}

#[derive(Default)]
pub struct Link {
    pub link_model: LinkModel,
    /// Packets to drop besides the random losses, by the value of `offered` when they are sent.
    pub drop_list: Vec<u64>,
    /// How many packets have been sent on it, with those that it dropped.
    pub offered: u64,
    pub dropped: u64,
    /// When the bottleneck will have sent all that is queued before it.
    free_at: Time,
    queued: u64,
    frames: BTreeMap<(Time, u64), Frame>,
}

impl Link {
    pub(crate) fn send(&mut self, mut frame: Frame, now: Time, rng: &mut Rng) {
        let link_model = self.link_model;
        let mut lost = self.drop_list.contains(&self.offered) || rng.f64() < link_model.loss;
        let mut departure = now;
        self.offered += 1;
        if let Some(hop) = link_model.bottleneck.filter(|_| !lost) {
            let wait = self.free_at.since(now);
            lost = wait > hop.drop_after;
            frame.marked = wait > hop.mark_after;
            departure = now.plus(wait + (frame.bytes.len() as u64 + FRAMING) * 8000 / hop.rate);
            if !lost {
                self.free_at = departure;
            }
        }
        if lost {
            self.dropped += 1;
            return;
        }
        for _ in 0..1 + u8::from(rng.f64() < link_model.duplication) {
            let delay = match rng.f64() < link_model.reordering {
                true => rng.u64(..=2 * link_model.delay),
                false => link_model.delay,
            };
            self.queued += 1;
            self.frames
                .insert((departure.plus(delay), self.queued), frame.clone());
        }
    }

    pub(crate) fn next_arrival(&self) -> Option<Time> {
        self.frames.first_key_value().map(|((time, _), _)| *time)
    }

    pub(crate) fn receive(&mut self, now: Time) -> Option<Frame> {
        self.frames
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
            .map(|entry| entry.remove())
    }
}
