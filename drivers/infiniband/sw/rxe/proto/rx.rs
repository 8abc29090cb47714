// SPDX-License-Identifier: GPL-2.0

//! The receive path: checking the packets of a batch, and giving them to a state machine.
//!
//! A batch is several packets that came under one IP and UDP header, as GRO delivers them. Most
//! packets of a bulk transfer take the *fast path*, which checks their ICRC and copies their
//! payload in a tight loop. All others take the *slow path*: they are parsed, and handled by the
//! state machine one at a time.

use crate::{
    counter::Counter,
    machine::{
        StateMachine,
        Verdict, //
    },
    ops::{
        QpOps,
        WriteCursor, //
    },
    psn::Seq,
    wire::{
        self,
        Crc,
        ExpectedMiddles,
        IpIdHint,
        IpIdTracker,
        Packet,
        Pieces,
        Seed, //
    },
    ReadInProgress,
};

/// A position among the UDP payloads of a batch, whose bytes live for `'a`.
pub trait BatchCursor<'a> {
    /// Room for the list of one packet's pieces.
    type Scratch: Default;

    /// Returns the packet at this position, unless the batch has ended.
    fn peek<'b>(&self, scratch: &'b mut Self::Scratch) -> Option<Pieces<'b>>
    where
        'a: 'b;
    /// As [`Self::peek`], but may also return `None` if the packet is not contiguous.
    fn peek_contiguous(&self) -> Option<&'a [u8]>;
    /// Moves to the next packet.
    fn advance(&mut self);
}

/// What the packets of a batch share.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    /// The traffic class, which has the ECN bits.
    pub traffic_class: u8,
    /// What is known of the IPv4 ID of the packet at which the [`BatchCursor`] starts.
    pub first: IpIdHint,
    /// The part of the ICRC that covers the IP and UDP headers. `None` skips the ICRC check, for
    /// packets that have passed it before or have never left this computer.
    pub seed: Option<Seed>,
}

impl BatchHeader {
    /// Returns the IPv4 ID of `bytes`, the packet at `index`, unless its ICRC is wrong.
    #[inline(always)]
    fn verify(
        &self,
        index: u16,
        bytes: Pieces<'_>,
        ids: &mut IpIdTracker,
        crc: impl Crc,
    ) -> Option<u16> {
        let hint = self.first.plus(index);
        match self.seed {
            Some(seed) => ids.verify(seed, hint, bytes, crc),
            None => Some(hint.rising_id()),
        }
    }
}

/// What the receive path needs, besides the ops of the state machine, for batches of type `B`.
pub trait RxOps<B>: QpOps {
    /// The CRC routine: see [`Crc`].
    fn crc(state: u32, bytes: &[u8]) -> u32;
    /// Puts the packet at `index` of `batch` in the out-of-order queue under `seq`. Returns false
    /// if it was not queued.
    fn queue_out_of_order(&mut self, seq: Seq, batch: &mut B, index: u16) -> bool;
    /// Announces the packet that the state machine handles next, with its IPv4 ID and the size of
    /// its UDP payload.
    fn note_packet(&mut self, batch: &B, packet: &Packet<'_>, id: u16, size: usize);
    /// Reports that the fast path has copied the `count` packets before `middles.next()`.
    fn note_fast_path(&mut self, batch: &B, middles: &ExpectedMiddles, count: u16);
}

/// What [`receive`] has done with a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many valid packets it has dealt with.
    pub packets: usize,
    /// The size of their UDP payloads.
    pub bytes: usize,
    /// The size of the packets that were dropped for a wrong ICRC or as malformed.
    pub invalid_bytes: usize,
    /// The index of the packet that got [`Verdict::Again`]. It and all after it are left over.
    pub stopped_at: Option<u16>,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, packets: u16, size: usize) {
        self.packets = self.packets.wrapping_add(packets.into());
        self.bytes = self.bytes.wrapping_add(size.wrapping_mul(packets.into()));
    }
}

/// Gives the packets of `batch` to `machine`, until they end or one must wait for a later run.
///
/// The caller must have checked that the batch is from the QP's peer, and for this half of the QP.
#[inline]
pub fn receive<'a, B: BatchCursor<'a>, O: RxOps<B>>(
    machine: &mut impl StateMachine<O>,
    ops: &mut O,
    batch: &mut B,
    header: &BatchHeader,
    ids: &mut IpIdTracker,
) -> Tally {
    let (mut tally, mut next, mut scratch) = (Tally::default(), 0u16, B::Scratch::default());
    while let Some(bytes) = batch.peek(&mut scratch) {
        let (index, size) = (next, bytes.len());
        // The state machine must see each ECN mark, to answer it with a CNP.
        let fast = machine.fast_path(ops).filter(|middles| {
            middles.payload_if_next(bytes).is_some() && !wire::is_congested(header.traffic_class)
        });
        if let Some(mut middles) = fast {
            let rest = BatchHeader {
                first: header.first.plus(index),
                ..*header
            };
            let copied = match batch.peek_contiguous() {
                Some(_) => {
                    copy_payloads::<false, _, _>(machine, ops, batch, rest, ids, &mut middles)
                }
                None => copy_payloads::<true, _, _>(machine, ops, batch, rest, ids, &mut middles),
            };
            if copied != 0 {
                ops.note_fast_path(batch, &middles, copied);
                machine.finish_fast_path(&middles);
                next = next.wrapping_add(copied);
                tally.add(copied, size);
                continue;
            }
        }
        next = next.wrapping_add(1);
        batch.advance();
        let id = header.verify(index, bytes, ids, O::crc);
        let (packet, id) = match (Packet::parse(bytes, header.traffic_class), id) {
            (Ok(packet), Some(id)) => (packet, id),
            (parsed, id) => {
                // If the ICRC is wrong, whatever else is wrong may be due to the same damage.
                ops.count(id.and(parsed.err()).unwrap_or(Counter::DropIcrc));
                tally.invalid_bytes = tally.invalid_bytes.wrapping_add(size);
                continue;
            }
        };
        ops.note_packet(batch, &packet, id, size);
        match machine.handle_packet(&packet, ops) {
            Verdict::Done => {}
            Verdict::Again => {
                tally.stopped_at = Some(index);
                break;
            }
            Verdict::OutOfOrder(seq) if ops.queue_out_of_order(seq, batch, index) => {}
            Verdict::OutOfOrder(_) => ops.count(Counter::DropOutOfOrder),
        }
        tally.add(1, size);
    }
    tally
}

/// The fast path. Copies the payloads of as many packets as match `middles`, have the right ICRC
/// and fit the cursor, and returns how many. Whatever is wrong with the next is for the slow path.
///
/// Unless packets may be `SCATTERED`, it stops at one in several pieces. That keeps the usual loop
/// short.
#[inline(never)]
fn copy_payloads<'a, const SCATTERED: bool, B: BatchCursor<'a>, O: RxOps<B>>(
    machine: &impl StateMachine<O>,
    ops: &mut O,
    batch: &mut B,
    header: BatchHeader,
    ids: &mut IpIdTracker,
    middles: &mut ExpectedMiddles,
) -> u16 {
    let start = *middles;
    let Some(mut cursor) = machine.write_cursor(&start, ops) else {
        return 0;
    };
    let (mut copied, mut scratch) = (0u16, B::Scratch::default());
    while let Some(bytes) = match SCATTERED {
        true => batch.peek(&mut scratch),
        false => batch.peek_contiguous().map(Pieces::from),
    } {
        let crc = |state, bytes: &[u8]| cursor.crc(state, bytes);
        let intact = |_: &Pieces<'_>| header.verify(copied, bytes, ids, crc).is_some();
        if middles
            .payload_if_next(bytes)
            .filter(intact)
            .is_none_or(|data| cursor.write(data).is_err())
        {
            break;
        }
        middles.advance();
        batch.advance();
        copied = copied.wrapping_add(1);
    }
    copied
}

/// Returns the index of the first intact packet of `batch` that supersedes `read`: a duplicate
/// request which shows that the peer has gone back, and waits for no response that is under way.
pub fn find_superseding<'a, B: BatchCursor<'a>>(
    read: ReadInProgress,
    batch: &mut B,
    header: &BatchHeader,
    mut ids: IpIdTracker,
    crc: impl Crc,
) -> Option<u16> {
    let (mut index, mut scratch) = (0u16, B::Scratch::default());
    loop {
        let bytes = batch.peek(&mut scratch)?;
        if Packet::parse(bytes, 0).is_ok_and(|packet| read.is_superseded_by(&packet))
            && header.verify(index, bytes, &mut ids, &crc).is_some()
        {
            return Some(index);
        }
        batch.advance();
        index = index.wrapping_add(1);
    }
}
