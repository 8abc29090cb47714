// SPDX-License-Identifier: GPL-2.0

//! Gathering the packets of a task into batches, and handing those to the IP stack.
//!
//! A batch is one UDP GSO buffer: packets of one size on one path, of which only the last may be
//! shorter. Interrupts must be on.

use kernel::{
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

/// Takes the packets whose destination is their own source address. They bypass the IP stack.
pub(crate) trait Loopback {
    fn deliver(&self, datagrams: Datagrams, rcu: &rcu::Guard);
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
pub(crate) struct Transmitter<'a, W: Wake, L> {
    device: &'a Device,
    counters: &'a QpCounters,
    loopback: L,
    state: &'a mut TxState<W>,
    open: Option<OpenBatch<'a>>,
}

impl<'a, W: Wake, L: Loopback> Transmitter<'a, W, L> {
    #[inline]
    pub(crate) fn new(
        device: &'a Device,
        counters: &'a QpCounters,
        loopback: L,
        state: &'a mut TxState<W>,
    ) -> Self {
        Self {
            device,
            counters,
            loopback,
            state,
            open: None,
        }
    }

    /// Adds the first `count` of the packets that `packet` describes, or as many as fit the batch,
    /// and returns how many. `fill` copies the payload of each.
    ///
    /// If the packets `may_wait`, they are refused while the socket is full. `path` is compared
    /// with that of the open batch only if it `varies`, as a UD QP's does.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        (packet, count): (&Outgoing, u32),
        (path, varies): (&Path, bool),
        may_wait: bool,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), OpError>,
    ) -> Result<u32, TxError> {
        let size = packet.size();
        let fits =
            |open: &OpenBatch<'_>| open.batch.accepts(size) && (!varies || open.path == *path);
        if !self.open.as_ref().is_some_and(fits) {
            self.open_batch(path, may_wait)?;
        }
        let OpenBatch {
            batch, flow, seed, ..
        } = self.open.as_mut().ok_or(TxError::NoMemory)?;
        let unbatched = seed.is_some() && !self.device.tx_batching.load(Relaxed);
        let (count, mut done) = (if unbatched { 1 } else { count }, 0);
        while done < count {
            let id = flow.id.wrapping_add(batch.count());
            let pushed = batch.push(size, |bytes| {
                fill(packet.emit(done, bytes).ok_or(OpError::BadAccess)?)?;
                if let Some(seed) = seed {
                    seed.write_icrc(id, bytes, crc32_le);
                }
                Ok(())
            });
            match pushed {
                Ok(Ok(())) => done = done.wrapping_add(1),
                _ if done != 0 => break,
                Ok(Err(error)) => return Err(TxError::Payload(error)),
                Err(_) => return Err(TxError::NoMemory),
            }
        }
        if unbatched {
            self.flush();
        }
        Ok(done)
    }

    /// Adds a packet without a payload, such as an ACK. It never waits for room in the socket.
    pub(crate) fn push_empty(&mut self, packet: &Outgoing, path: &Path) -> Result<u32, TxError> {
        self.push((packet, 1), (path, false), false, |_| Ok(()))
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
        let looped_back =
            address.source == address.destination && self.device.internal_loopback.load(Relaxed);
        let seed = (!looped_back).then(|| self.state.seeds.get(&flow));
        self.open = Some(OpenBatch {
            batch: Batch::new(&self.device.globals.tx_pool),
            path: *path,
            flow,
            seed,
        });
        Ok(())
    }

    /// Sends the open batch. Packets that the stack refuses are counted, and are otherwise lost as
    /// if on the wire.
    #[inline]
    pub(crate) fn flush(&mut self) {
        if self.open.is_some() {
            self.send();
        }
    }

    #[inline(never)]
    fn send(&mut self) {
        let Some(OpenBatch {
            batch,
            path,
            flow,
            seed,
        }) = self.open.take().filter(|open| open.batch.count() != 0)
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
        let checksum = self.device.tx_batching.load(Relaxed);
        let rcu = rcu::read_lock();
        let gid = self.device.source_gid(&path.address, &rcu);
        let sent = gid.and_then(|gid| match seed {
            Some(_) => {
                let writer = &mut self.state.writer;
                writer.send(batch, &flow, checksum, &gid.routes, &rcu).ok()
            }
            None => batch
                .into_local_datagrams(&flow, gid.interface)
                .map(|datagrams| self.loopback.deliver(datagrams, &rcu)),
        });
        if sent.is_none() {
            return self.counters.add(Counter::SendError, count.into());
        }
        self.counters.add(Counter::SentPackets, count.into());
        self.counters.add(Counter::SentBytes, bytes as u64);
    }
}
