// SPDX-License-Identifier: GPL-2.0

//! Gathering the packets of a task into batches, and handing those to the IP stack.
//!
//! A batch is one UDP GSO buffer: packets of one size on one path, of which only the last may be
//! shorter. Interrupts must be on.

use kernel::{
    alloc::AllocError,
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu,
        Arc, //
    },
};
use rdma_kernel::{
    crc32::crc32_le,
    net::{
        Batch,
        Datagrams,
        Flow,
        TxQueueLimit,
        Wake,
        Writer, //
    },
    random,
    shared_slice::SharedSlice,
    simd::{
        Prefetch,
        Simd, //
    },
};
use roce::{
    counter::Counter,
    ops::OpError,
    wire::{
        Outgoing,
        Seed,
        UDP_PORT, //
    },
};

use super::{
    path::Path,
    SeedCache, //
};
use crate::device::{
    Device,
    QpCounters, //
};

/// Takes the packets that do not go to the IP stack.
pub(crate) trait Bypass {
    /// Takes packets whose destination is their own source address.
    fn deliver(&self, datagrams: Datagrams, rcu: &rcu::Guard);
    /// Returns whether faults are injected into the packets.
    fn diverts(&self) -> bool;
    /// Takes packets for that, to give them to [`Transmitter::forward`] later. Returns those that
    /// it does not want after all.
    fn divert(&self, datagrams: Datagrams, route: Route) -> Option<Datagrams>;
}

/// How a diverted packet was to be sent.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    path: Path,
    /// Whether it is looped back, and so has no ICRC.
    pub(crate) local: bool,
    /// Whether it has a UDP checksum.
    checksum: bool,
}

/// Why packets that were built have not been sent.
#[derive(Clone, Copy)]
pub(crate) enum SendFailure {
    NoSourceGid,
    Stack(Error),
}

/// Consecutive bytes of memory, which become the payloads of packets.
pub(crate) trait Source {
    /// Returns the next bytes, at least one and at most `len`, and what to prefetch while they are
    /// copied. It is called in a [`Simd`] section, and may fail for any reason.
    fn take(&mut self, len: usize) -> Option<(SharedSlice<'_>, Prefetch)>;
}

/// What a task keeps between runs for transmitting.
pub(crate) struct TxState<W: Wake> {
    /// This task's handle on the socket that both halves of the QP share.
    writer: Writer<W>,
    /// The IPv4 ID of the next packet. The ICRC covers it, and a router that merges packets and
    /// splits them again numbers them upward, so ours must count upward too.
    next_id: u16,
    seeds: SeedCache,
}

impl<W: Wake> TxState<W> {
    /// `waker` is called when `tx_limit` has room again. May sleep.
    pub(crate) fn new(tx_limit: Arc<TxQueueLimit>, waker: W) -> Result<Self> {
        let [low, high, ..] = random::next_u32().to_ne_bytes();
        Ok(Self {
            writer: Writer::new(tx_limit, waker)?,
            next_id: u16::from_ne_bytes([low, high]),
            seeds: SeedCache::default(),
        })
    }
}

/// A batch that is being filled.
struct OpenBatch<'a> {
    batch: Batch<'a>,
    path: Path,
    flow: Flow,
    /// `None` if the packets are looped back, and so need no ICRC.
    seed: Option<Seed>,
    /// Whether it may have more than one packet.
    batches: bool,
}

/// Why a packet was not added.
#[derive(Clone, Copy)]
pub(crate) enum TxError {
    /// Too much of the QP's data is queued in the qdisc or the NIC. The waker will be called.
    SocketFull,
    NoMemory,
    /// Its payload could not be read.
    Payload(OpError),
}

/// Transmits for a task, during one run.
pub(crate) struct Transmitter<'a, W: Wake, B> {
    device: &'a Device,
    counters: &'a QpCounters,
    bypass: B,
    state: &'a mut TxState<W>,
    open: Option<OpenBatch<'a>>,
    /// The last of this run.
    pub(crate) failure: Option<SendFailure>,
}

impl<'a, W: Wake, B: Bypass> Transmitter<'a, W, B> {
    #[inline]
    pub(crate) fn new(
        device: &'a Device,
        counters: &'a QpCounters,
        bypass: B,
        state: &'a mut TxState<W>,
    ) -> Self {
        Self {
            device,
            counters,
            bypass,
            state,
            open: None,
            failure: None,
        }
    }

    /// Sees to it that the open batch accepts a packet of `size` bytes.
    ///
    /// If the packet `may_wait`, it is refused while the socket is full. `path` is compared with
    /// that of the open batch only if it `varies`, as a UD QP's does.
    #[inline(always)]
    fn batch_for(
        &mut self,
        size: usize,
        (path, varies): (&Path, bool),
        may_wait: bool,
    ) -> Result<&mut OpenBatch<'a>, TxError> {
        let fits =
            |open: &OpenBatch<'_>| open.batch.accepts(size) && (!varies || open.path == *path);
        if !self.open.as_ref().is_some_and(fits) {
            self.open_batch(path, may_wait)?;
        }
        self.open.as_mut().ok_or(TxError::NoMemory)
    }

    #[inline]
    fn is_looped_back(&self, Path { address, .. }: &Path) -> bool {
        address.source == address.destination && !self.device.wire_loopback.load(Relaxed)
    }

    /// Returns whether packets on `path` may share a batch.
    #[inline]
    fn batches(&self, path: &Path) -> bool {
        let batching = self.device.tx_batching.load(Relaxed);
        match self.device.wire_loopback.load(Relaxed) {
            false => batching || path.address.source == path.address.destination,
            true => batching && !self.is_own_address(path),
        }
    }

    /// The loopback interface never splits a batch, so a capture, netem and the firewall would take
    /// a batch to the device's own address for one packet.
    #[cold]
    fn is_own_address(&self, path: &Path) -> bool {
        self.device
            .port
            .gids
            .has(path.address.destination, &rcu::read_lock())
    }

    /// Returns whether [`Self::push_from`] suits the packets that `packet` describes. Setting it up
    /// costs about as much as it saves on 2 KiB. The sweep of `make bench` has sizes on both sides.
    #[inline]
    pub(crate) fn is_bulk(&self, packet: &Outgoing, path: &Path) -> bool {
        (packet.count > 1 || packet.payload >= 2048) && self.batches(path)
    }

    /// Adds the first of the packets that `packet` describes. `fill` copies its payload. For `path`
    /// and `may_wait` see [`Self::batch_for`].
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        packet: &Outgoing,
        path: (&Path, bool),
        may_wait: bool,
        fill: impl FnOnce(&mut [u8]) -> Result<(), OpError>,
    ) -> Result<u32, TxError> {
        let size = packet.size();
        let OpenBatch {
            batch,
            flow,
            seed,
            batches,
            ..
        } = self.batch_for(size, path, may_wait)?;
        let (id, mut filled) = (flow.id.wrapping_add(batch.count()), Ok(()));
        let pushed = batch.push(size, 1, |bytes| {
            filled = packet
                .emit(0, bytes)
                .ok_or(OpError::BadAccess)
                .and_then(fill);
            if let (Ok(()), Some(seed)) = (filled, seed) {
                seed.write_icrc(id, bytes, crc32_le);
            }
            filled.is_ok().into()
        });
        pushed.map_err(|_| TxError::NoMemory)?;
        filled.map_err(TxError::Payload)?;
        if !*batches {
            self.flush();
        }
        Ok(1)
    }

    /// Adds [bulk](Self::is_bulk) packets, for as long as they fit the batch and `source` has their
    /// payload. Returns how many. If that is none, [`Self::push`] can tell why.
    #[inline(never)]
    pub(crate) fn push_from(
        &mut self,
        packet: &Outgoing,
        path: (&Path, bool),
        mut source: impl Source,
    ) -> Result<u32, TxError> {
        let size = packet.size();
        self.batch_for(size, path, true)?;
        let OpenBatch {
            batch, flow, seed, ..
        } = self.open.as_mut().ok_or(TxError::NoMemory)?;
        let (count, mut done, mut stopped) = (packet.count, 0, false);
        while done < count && !stopped {
            let id = flow.id.wrapping_add(batch.count());
            let pushed = batch.push(size, count.wrapping_sub(done), |mut room| {
                let (simd, mut filled) = (Simd::begin(), 0u16);
                while let Some((bytes, rest)) = room.split_at_mut_checked(size) {
                    let icrc = seed.map(|seed| (seed, id.wrapping_add(filled)));
                    let index = done.wrapping_add(filled.into());
                    if build(packet, index, bytes, icrc, &mut source, &simd).is_none() {
                        stopped = true;
                        break;
                    }
                    (room, filled) = (rest, filled.wrapping_add(1));
                }
                filled
            });
            let Ok(pushed @ 1..) = pushed else { break };
            done = done.wrapping_add(pushed.into());
        }
        Ok(done)
    }

    /// Adds a packet without a payload, such as an ACK. It never waits for room in the socket.
    pub(crate) fn push_empty(&mut self, packet: &Outgoing, path: &Path) -> Result<u32, TxError> {
        self.push(packet, (path, false), false, |_| Ok(()))
    }

    fn open_batch(&mut self, path: &Path, may_wait: bool) -> Result<(), TxError> {
        self.flush();
        if may_wait && !self.state.writer.has_room() {
            return Err(TxError::SocketFull);
        }
        let address = &path.address;
        let flow = Flow {
            source: address.source,
            destination: address.destination,
            source_port: path.source_port,
            destination_port: UDP_PORT,
            traffic_class: address.traffic_class,
            // Programs that were only ever run within one subnet leave it at zero.
            hop_limit: address.hop_limit.max(1),
            label: address.flow_label,
            fragment: Flow::DONT_FRAGMENT,
            id: self.state.next_id,
        };
        let seed = (!self.is_looped_back(path)).then(|| self.state.seeds.get(&flow));
        self.open = Some(OpenBatch {
            batch: Batch::new(&self.device.globals.tx_pool),
            path: *path,
            flow,
            seed,
            batches: self.batches(path),
        });
        Ok(())
    }

    /// Sends the open batch. Packets that the stack refuses are counted, and are otherwise lost as
    /// if on the wire.
    #[inline]
    pub(crate) fn flush(&mut self) {
        if self.open.is_some() {
            self.send();
            self.open = None;
        }
    }

    #[inline(never)]
    fn send(&mut self) {
        let Some(OpenBatch {
            batch,
            path,
            flow,
            seed,
            batches,
        }) = self.open.as_mut().filter(|open| open.batch.count() != 0)
        else {
            return;
        };
        let count = batch.count();
        let bytes = flow
            .header_size()
            .wrapping_mul(count.into())
            .wrapping_add(batch.bytes());
        self.state.next_id = flow.id.wrapping_add(count);
        // GSO gives the packets of a batch UDP checksums. While batching is on, a single packet
        // needs one too: without it, it would bypass the receiver's GRO and overtake a batch that
        // is held there.
        let checksum = *batches;
        let rcu = rcu::read_lock();
        let Some(gid) = self.device.source_gid(&path.address, &rcu) else {
            return self.count_unsent(count, SendFailure::NoSourceGid);
        };
        let mut local = || {
            batch
                .take_local_datagrams(flow, gid.interface)
                .ok_or(Error::from(AllocError))
        };
        let sent = if self.bypass.diverts() {
            let route = Route {
                path: *path,
                local: seed.is_none(),
                checksum,
            };
            local().map(|datagrams| self.divert(datagrams, route))
        } else if seed.is_none() {
            local().map(|datagrams| self.bypass.deliver(datagrams, &rcu))
        } else {
            self.state
                .writer
                .send(batch, flow, checksum, &gid.routes, &rcu)
        };
        if let Err(error) = sent {
            return self.count_unsent(count, SendFailure::Stack(error));
        }
        self.counters.add(Counter::SentPackets, count.into());
        self.counters.add(Counter::SentBytes, bytes as u64);
    }

    #[cold]
    fn count_unsent(&mut self, count: u16, failure: SendFailure) {
        self.counters.add(Counter::SendError, count.into());
        self.failure = Some(failure);
    }

    #[cold]
    fn divert(&mut self, datagrams: Datagrams, route: Route) {
        if let Some(rest) = self.bypass.divert(datagrams, route) {
            self.forward(rest, route, false);
        }
    }

    /// Sends packets that were diverted. If they are to be `corrupt` and have an ICRC, each has a
    /// bit flipped before that.
    #[cold]
    pub(crate) fn forward(&mut self, datagrams: Datagrams, route: Route, corrupt: bool) {
        let rcu = rcu::read_lock();
        if route.local {
            return self.bypass.deliver(datagrams, &rcu);
        }
        let gid = self.device.source_gid(&route.path.address, &rcu);
        let Some((gid, mut flow)) = gid.zip(datagrams.flow()) else {
            return self.count_unsent(datagrams.count(), SendFailure::NoSourceGid);
        };
        flow.id = flow.id.wrapping_add(datagrams.first_index());
        let mut payloads = datagrams.payloads();
        // A packet of our own batches is never in pieces.
        while let Some(bytes) = payloads.peek_whole() {
            let mut batch = Batch::new(&self.device.globals.tx_pool);
            let pushed = batch.push(bytes.len(), 1, |room| {
                let copied = bytes.write_to(room).is_ok();
                if let Some([byte, _, _, _, _]) = room.last_chunk_mut() {
                    *byte ^= u8::from(corrupt);
                }
                copied.into()
            });
            let writer = &mut self.state.writer;
            let sent = pushed
                .map_err(Error::from)
                .and_then(|_| writer.send(&mut batch, &flow, route.checksum, &gid.routes, &rcu));
            if let Err(error) = sent {
                self.count_unsent(1, SendFailure::Stack(error));
            }
            payloads.advance();
            flow.id = flow.id.wrapping_add(1);
        }
    }
}

/// Writes packet number `index` of `packet` to `bytes`. If it needs an ICRC, `icrc` is the seed and
/// the IPv4 ID for that, and it is computed while the payload is copied.
#[inline(always)]
fn build(
    packet: &Outgoing,
    index: u32,
    bytes: &mut [u8],
    icrc: Option<(Seed, u16)>,
    source: &mut impl Source,
    simd: &Simd,
) -> Option<()> {
    let mut filled = packet.payload_start();
    let end = filled.wrapping_add(packet.emit(index, bytes)?.len());
    let Some((seed, id)) = icrc else {
        while filled < end {
            let (piece, ahead) = source.take(end.wrapping_sub(filled))?;
            filled = filled.wrapping_add(piece.size());
            simd.read(piece, bytes.get_mut(..filled)?, ahead)?;
        }
        return Some(());
    };
    seed.write_icrc_while_filling(id, bytes, |mut state, body| {
        let mut summed = 0;
        while filled < end {
            let (piece, ahead) = source.take(end.wrapping_sub(filled))?;
            filled = filled.wrapping_add(piece.size());
            state = simd.read_with_crc32(state, piece, body.get_mut(summed..filled)?, ahead)?;
            summed = filled;
        }
        Some(match body.get(summed..)? {
            [] => state,
            padding => crc32_le(state, padding),
        })
    })
}
