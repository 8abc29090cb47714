// SPDX-License-Identifier: GPL-2.0

//! The packets of a QP that are on their way through injected faults, in the order of their times.
//!
//! One queue serves both halves and both directions. So a delay alone never lets a request overtake
//! the ACK before it, just as on a real link.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use rdma_kernel::net::Datagrams;
use roce::{
    time::Time,
    wire::Half, //
};

use crate::net::tx::Route;

/// The most memory in one queue, and in all of them. The first holds a whole window of packets at
/// an MTU of 1024. Beyond these, packets are dropped, as by netem.
const QUEUE_LIMIT: usize = 16 << 20;
const TOTAL_LIMIT: usize = 64 << 20;
/// What a packet takes besides its data: a cloned `sk_buff` and a tree node.
const MEMORY_PER_PACKET: usize = 512;

static TOTAL: Atomic<usize> = Atomic::new(0);

/// Where a packet goes when its time has come.
#[derive(Clone, Copy)]
pub(super) enum Way {
    In(Half),
    Out(Route),
}

pub(super) struct Packet {
    pub(super) datagram: Datagrams,
    pub(super) way: Way,
    pub(super) corrupt: bool,
    /// The memory of its batch, if it is the one that is charged for that.
    pub(super) charge: usize,
}

impl Packet {
    fn cost(&self) -> usize {
        self.charge.saturating_add(MEMORY_PER_PACKET)
    }
}

/// When a packet is due, and a number that orders those of one time.
type Key = (Time, u64);

#[derive(Default)]
pub(super) struct DelayQueue {
    packets: RBTree<Key, Packet>,
    last_number: u64,
    bytes: usize,
    /// For each [`super::slot`], the packet that waits to be overtaken, and when it may go then.
    reordered: [Option<(Key, Time)>; 4],
    /// Whether the last packet that was taken may still be under way.
    releasing: bool,
}

impl DelayQueue {
    /// Returns whether a packet can bypass it without overtaking another.
    pub(super) fn is_idle(&self) -> bool {
        self.packets.is_empty() && !self.releasing
    }

    /// Adds `packet`, unless there is no room, and returns whether it has.
    ///
    /// It leaves at `due`. If it is to be reordered, it also waits for the next packet of its
    /// `slot`, but for no longer than `patience`.
    pub(super) fn push(&mut self, packet: Packet, slot: usize, due: Time, patience: u64) -> bool {
        let waiting = self.reordered.get_mut(slot).and_then(Option::take);
        let overtaken = waiting.and_then(|(key, due)| Some((self.remove(key)?, due)));
        let wait = if overtaken.is_none() { patience } else { 0 };
        let key = self.insert(packet, due.plus(wait));
        if let Some(waiting) = self.reordered.get_mut(slot).filter(|_| wait != 0) {
            *waiting = key.map(|key| (key, due));
        }
        if let Some((packet, earliest)) = overtaken {
            self.insert(packet, due.max(earliest));
        }
        key.is_some()
    }

    fn insert(&mut self, packet: Packet, due: Time) -> Option<Key> {
        // An empty queue always takes a packet, so that other QPs cannot stop this one.
        if self.bytes >= QUEUE_LIMIT || self.bytes != 0 && TOTAL.load(Relaxed) >= TOTAL_LIMIT {
            return None;
        }
        self.last_number = self.last_number.wrapping_add(1);
        let (key, cost) = ((due, self.last_number), packet.cost());
        let node = RBTreeNode::new(key, packet, GFP_ATOMIC | __GFP_NOWARN);
        self.packets.insert(node.ok()?);
        self.bytes = self.bytes.wrapping_add(cost);
        TOTAL.add(cost, Relaxed);
        Some(key)
    }

    fn remove(&mut self, key: Key) -> Option<Packet> {
        let packet = self.packets.remove(&key)?;
        self.bytes = self.bytes.wrapping_sub(packet.cost());
        TOTAL.fetch_sub(packet.cost(), Relaxed);
        Some(packet)
    }

    /// Takes the first packet, if it is due by `now`. The caller must call again once it has passed
    /// that on.
    pub(super) fn pop(&mut self, now: Time) -> Option<Packet> {
        let key = self
            .packets
            .keys()
            .next()
            .copied()
            .filter(|(due, _)| *due <= now);
        self.releasing = key.is_some();
        self.remove(key?)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.packets.keys().next().map(|(due, _)| *due)
    }
}

impl Drop for DelayQueue {
    fn drop(&mut self) {
        TOTAL.fetch_sub(self.bytes, Relaxed);
    }
}
