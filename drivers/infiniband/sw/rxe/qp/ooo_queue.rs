// SPDX-License-Identifier: GPL-2.0

//! The out-of-order queue: packets that arrived early, kept until those before them have come.
//!
//! With it a lost packet costs one retransmission, instead of all that followed it. Any context.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};
use rdma_kernel::net::Datagrams;
use roce::psn::Seq;

use crate::device::Device;

/// The most memory in one such queue, and in all those of a device.
const QUEUE_LIMIT: usize = 8 << 20;
const DEVICE_LIMIT: usize = 64 << 20;
/// What a packet takes besides its data: a cloned `sk_buff` and a tree node.
const MEMORY_PER_PACKET: usize = 320;

pub(super) struct OooQueue {
    device: Arc<Device>,
    /// Each packet, with what it is charged.
    packets: RBTree<Seq, (Datagrams, usize)>,
    bytes: usize,
}

impl OooQueue {
    pub(super) fn new(device: Arc<Device>) -> Self {
        Self {
            device,
            packets: RBTree::new(),
            bytes: 0,
        }
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Seq> {
        (self.bytes != 0).then(|| self.packets.keys().next().copied())?
    }

    /// Keeps the packet at `index` in a batch, and returns whether there was room. The packets of a
    /// batch share its memory, so the caller sets `charge_skb` for only one of them.
    pub(super) fn insert(
        &mut self,
        seq: Seq,
        datagrams: &Datagrams,
        index: u16,
        charge_skb: bool,
    ) -> bool {
        let cost =
            MEMORY_PER_PACKET.saturating_add(if charge_skb { datagrams.truesize() } else { 0 });
        if self.bytes >= QUEUE_LIMIT
            || self.device.ooo_bytes.load(Relaxed) >= DEVICE_LIMIT
            || self.packets.get(&seq).is_some()
        {
            return false;
        }
        let node = datagrams.try_clone().and_then(|mut packet| {
            packet.keep(index..index.saturating_add(1));
            RBTreeNode::new(seq, (packet, cost), GFP_ATOMIC | __GFP_NOWARN).ok()
        });
        node.map(|node| {
            self.packets.insert(node);
            self.bytes = self.bytes.wrapping_add(cost);
            self.device.ooo_bytes.add(cost, Relaxed);
        })
        .is_some()
    }

    /// Takes the packet at `expected`, and frees those before it.
    #[inline]
    pub(super) fn take(&mut self, expected: Seq) -> Option<Datagrams> {
        (self.bytes != 0).then(|| self.take_nonempty(expected))?
    }

    #[cold]
    fn take_nonempty(&mut self, expected: Seq) -> Option<Datagrams> {
        while let Some(first) = self.first().filter(|first| *first <= expected) {
            let (packet, cost) = self.packets.remove(&first)?;
            self.bytes = self.bytes.wrapping_sub(cost);
            self.device.ooo_bytes.fetch_sub(cost, Relaxed);
            if first == expected {
                return Some(packet);
            }
        }
        None
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if self.bytes != 0 {
            self.packets = RBTree::new();
            self.device
                .ooo_bytes
                .fetch_sub(core::mem::take(&mut self.bytes), Relaxed);
        }
    }
}

impl Drop for OooQueue {
    fn drop(&mut self) {
        self.clear();
    }
}
