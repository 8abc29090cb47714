// SPDX-License-Identifier: GPL-2.0

//! What a NIC and GRO make of the packets that arrive: batches, whose packets may be in pieces.

use std::{
    collections::VecDeque,
    net::Ipv4Addr,
    sync::LazyLock, //
};

use roce::{
    rx::{
        BatchCursor,
        BatchHeader, //
    },
    wire::{
        FlowHeaders,
        IpIdHint,
        Pieces,
        Seed, //
    },
};

use crate::{
    crc,
    cut,
    Frame, //
};

/// Every packet gets its ICRC as part of this one IPv4 flow.
static SEED: LazyLock<Seed> = LazyLock::new(|| {
    let [source, destination] = [1, 2].map(|last| Ipv4Addr::new(192, 0, 2, last).to_ipv6_mapped());
    FlowHeaders {
        source,
        destination,
        source_port: 0xc000,
        fragment: 0x4000,
    }
    .seed(crc)
});

/// How packets are merged on their way to an RX queue.
#[derive(Clone, Copy, Debug)]
pub struct Gro {
    /// The most packets in a batch.
    pub max_packets: usize,
    /// Whether the peer gives all packets the same IPv4 ID, instead of rising ones.
    pub constant_id: bool,
    /// Which packets come in pieces: those for which the low byte of the PSN is a multiple of this.
    /// With zero, none do.
    pub cut_every: u8,
}

impl Default for Gro {
    fn default() -> Self {
        Self {
            max_packets: 64,
            constant_id: false,
            cut_every: 5,
        }
    }
}

impl Gro {
    /// Gives `frame` an IPv4 ID and its ICRC, and adds it to the last batch of `queue` or a new
    /// one.
    pub(crate) fn push(&self, queue: &mut VecDeque<RxBatch>, mut frame: Frame) {
        let joins = |batch: &RxBatch| {
            // Only the last packet of a batch may be shorter than the others.
            let size = batch.frames[0].bytes.len();
            batch.frames.len() < self.max_packets
                && batch.frames[0].marked == frame.marked
                && batch.frames[batch.frames.len() - 1].bytes.len() == size
                && frame.bytes.len() <= size
        };
        if !queue.back().is_some_and(joins) {
            // Rising IDs wrap within the batch.
            let first = IpIdHint {
                id: 0xfffd,
                index: 0,
            };
            queue.push_back(RxBatch {
                frames: Vec::new(),
                first,
                cut_every: self.cut_every,
            });
        }
        let batch = queue.back_mut().expect("there is one");
        let hint = batch.first.plus(batch.frames.len() as u16);
        let id = if self.constant_id {
            hint.id
        } else {
            hint.rising_id()
        };
        SEED.write_icrc(id, &mut frame.bytes, crc);
        if let Some(last) = frame
            .bytes
            .iter_mut()
            .rev()
            .nth(4)
            .filter(|_| frame.damaged)
        {
            *last ^= 1;
        }
        batch.frames.push(frame);
    }
}

/// Packets under one IP and UDP header. It is never empty.
pub(crate) struct RxBatch {
    pub(crate) frames: Vec<Frame>,
    first: IpIdHint,
    cut_every: u8,
}

impl RxBatch {
    /// Returns its header, with which ICRCs are checked unless they have been `checked` already.
    pub(crate) fn header(&self, checked: bool) -> BatchHeader {
        BatchHeader {
            traffic_class: if self.frames[0].marked { 3 } else { 2 },
            first: self.first,
            seed: (!checked).then(|| *SEED),
        }
    }

    /// Drops the first `count` packets.
    pub(crate) fn skip(&mut self, count: u16) {
        self.frames.drain(..usize::from(count));
        self.first = self.first.plus(count);
    }

    /// Returns a batch of only the packet at `index`.
    pub(crate) fn single(&self, index: u16) -> Self {
        Self {
            frames: vec![self.frames[usize::from(index)].clone()],
            first: self.first.plus(index),
            ..*self
        }
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            batch: self,
            next: 0,
        }
    }
}

/// A position in an [`RxBatch`].
pub(crate) struct Reader<'a> {
    pub(crate) batch: &'a RxBatch,
    pub(crate) next: usize,
}

impl<'a> BatchCursor<'a> for Reader<'a> {
    type Scratch = [&'a [u8]; 2];

    fn peek<'b>(&self, rest: &'b mut Self::Scratch) -> Option<Pieces<'b>>
    where
        'a: 'b,
    {
        if let Some(bytes) = self.peek_contiguous() {
            return Some(bytes.into());
        }
        // The cuts move with the low byte of the PSN.
        let bytes = &self.batch.frames.get(self.next)?.bytes;
        let number = usize::from(bytes[11]);
        let (first, pieces) = cut(bytes, [number * 5, number]);
        *rest = pieces;
        Some(Pieces::new(first, rest))
    }

    fn peek_contiguous(&self) -> Option<&'a [u8]> {
        let bytes = &self.batch.frames.get(self.next)?.bytes;
        (bytes[11].checked_rem(self.batch.cut_every) != Some(0)).then_some(bytes)
    }

    fn advance(&mut self) {
        self.next += 1;
    }
}
