// SPDX-License-Identifier: GPL-2.0

//! Connections that share a network, and the clock.

use fastrand::Rng;
use roce::{
    access::Access,
    psn::Psn,
    qp::{
        Attributes,
        Mtu,
        Qpn,
        Transport, //
    },
    time::{
        Time,
        SECOND, //
    },
};

use crate::{
    endpoint::Endpoint,
    link::{
        Frame,
        Link,
        LinkModel, //
    },
};

pub struct World {
    pub now: Time,
    pub rng: Rng,
    /// Each connection's two ends. Those on one side send on the link with the same index.
    pub connections: Vec<[Endpoint; 2]>,
    pub links: [Link; 2],
}

impl World {
    pub fn new(seed: u64, link_model: LinkModel) -> Self {
        let mut links = [Link::default(), Link::default()];
        links
            .iter_mut()
            .for_each(|link| link.link_model = link_model);
        Self {
            now: Time(SECOND),
            rng: Rng::with_seed(seed),
            connections: Vec::new(),
            links,
        }
    }

    /// Returns the settings that most programs use.
    pub fn attributes(transport: Transport) -> Attributes {
        Attributes {
            mtu: Mtu::fitting(1024),
            access: Access::REMOTE,
            timeout: 14,
            retries: 7,
            rnr_retries: 7,
            rnr_timer: 12,
            max_rd_atomic: 16,
            ..Attributes::new(transport, Qpn::new(16))
        }
    }

    /// Adds a connection whose two ends have the same settings.
    pub fn connect(&mut self, attributes: Attributes, psn: u32) -> &mut [Endpoint; 2] {
        let ends = [(); 2].map(|()| Endpoint::new(attributes, Psn::new(psn), self.rng.fork()));
        self.connections.push(ends);
        self.connections.last_mut().expect("just added")
    }

    /// Runs for `duration`, or until `done` says so or nothing is left to happen.
    pub fn run_until(&mut self, duration: u64, mut done: impl FnMut(&mut Self) -> bool) {
        let end = self.now.plus(duration);
        while !done(self) {
            let arrivals = self.links.iter().filter_map(Link::next_arrival);
            let deadlines = self
                .connections
                .iter()
                .flatten()
                .filter_map(Endpoint::deadline);
            let Some(next) = arrivals.chain(deadlines).min() else {
                return;
            };
            self.now = self.now.max(next.min(end));
            if next > end {
                return;
            }
            self.step();
        }
    }

    /// Runs for `duration`, or until nothing is left to happen.
    pub fn run(&mut self, duration: u64) {
        self.run_until(duration, |_| false);
    }

    fn step(&mut self) {
        for (side, link) in self.links.iter_mut().enumerate() {
            while let Some(frame) = link.receive(self.now) {
                self.connections[frame.connection][1 - side].receive(frame);
            }
        }
        for (connection, ends) in self.connections.iter_mut().enumerate() {
            for (end, link) in ends.iter_mut().zip(&mut self.links) {
                end.run(self.now);
                for bytes in end.ops.tx_queue.drain(..) {
                    link.send(
                        Frame {
                            connection,
                            ..Frame::new(bytes)
                        },
                        self.now,
                        &mut self.rng,
                    );
                }
            }
        }
    }
}
