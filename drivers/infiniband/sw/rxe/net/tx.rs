// SPDX-License-Identifier: GPL-2.0

//! Gathering a half's packets into batches, and sending those. Needs interrupts on.

use kernel::sync::{
    atomic::Relaxed,
    rcu, //
};
use rdma_kernel::{
    crc32::crc32_le,
    net::{
        Batch,
        Flow,
        Wake,
        Writer, //
    },
    rdma::ah::Address,
};
use roce::{
    fault::Counter,
    ops::OpError,
    wire::{
        Outgoing,
        Seed,
        UDP_PORT, //
    },
};

use super::Seeds;
use crate::qp::{
    Context,
    Qp, //
};

/// An address, and the UDP source port to use with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Path {
    pub(crate) address: Address,
    pub(crate) port: u16,
}

/// What a half keeps between runs.
pub(crate) struct Outlet<W: Wake> {
    pub(crate) writer: Writer<W>,
    /// IDs always count upward, since a hop that merges packets would make them do so.
    pub(crate) next_id: u16,
    pub(crate) seeds: Seeds,
}

/// A batch that is being filled.
struct Burst<'a> {
    batch: Batch<'a>,
    path: Path,
    flow: Flow,
    /// `None` if the packets never leave the device, and so need no ICRC.
    seed: Option<Seed>,
}

/// Why a packet was not added.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    /// The queues below are full. The outlet's waker will be told.
    Congested,
    NoMemory,
    Payload(OpError),
}

/// A half's way out, for the length of one run.
pub(crate) struct Output<'a, W: Wake> {
    qp: &'a Qp,
    outlet: &'a mut Outlet<W>,
    context: Context,
    burst: Option<Burst<'a>>,
}

impl<'a, W: Wake> Output<'a, W> {
    #[inline]
    pub(crate) fn new(qp: &'a Qp, outlet: &'a mut Outlet<W>, context: Context) -> Self {
        Self {
            qp,
            outlet,
            context,
            burst: None,
        }
    }

    /// Adds up to `count` of the run `packet`, each with the payload that `fill` copies in, and
    /// returns how many. Only a packet that `may_wait` does so for room. Its path is looked at only
    /// if it is the first of a batch, or one that `varies`.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        (packet, count): (&Outgoing, u32),
        (path, varies): (&Path, bool),
        may_wait: bool,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), OpError>,
    ) -> Result<u32, Failure> {
        let size = packet.size();
        let fits =
            |burst: &Burst<'_>| burst.batch.accepts(size) && (!varies || burst.path == *path);
        if !self.burst.as_ref().is_some_and(fits) {
            self.begin(path, may_wait)?;
        }
        let Burst {
            batch, flow, seed, ..
        } = self.burst.as_mut().ok_or(Failure::NoMemory)?;
        let alone = seed.is_some() && !self.qp.device.tx_batching.load(Relaxed);
        let (count, mut done) = (if alone { 1 } else { count }, 0);
        while done < count {
            let id = flow.id.wrapping_add(batch.count());
            let pushed = batch.push(size, |bytes| {
                fill(packet.emit(done, bytes).ok_or(OpError::Fault)?)?;
                if let Some(seed) = seed {
                    seed.seal(id, bytes, crc32_le);
                }
                Ok(())
            });
            match pushed {
                Ok(Ok(())) => done = done.wrapping_add(1),
                _ if done != 0 => break,
                Ok(Err(error)) => return Err(Failure::Payload(error)),
                Err(_) => return Err(Failure::NoMemory),
            }
        }
        if alone {
            self.flush();
        }
        Ok(done)
    }

    /// Adds a packet that has no payload, and that is as good as lost if it cannot be added.
    pub(crate) fn push_bare(&mut self, packet: &Outgoing, path: &Path) -> Result<u32, Failure> {
        self.push((packet, 1), (path, false), false, |_| Ok(()))
    }

    fn begin(&mut self, path: &Path, may_wait: bool) -> Result<(), Failure> {
        self.flush();
        if may_wait && !self.outlet.writer.has_room() {
            return Err(Failure::Congested);
        }
        let address = &path.address;
        let flow = Flow {
            source: address.source,
            destination: address.destination,
            source_port: path.port,
            destination_port: UDP_PORT,
            traffic_class: address.traffic_class,
            // Programs that were only ever run on one link leave it at zero.
            hop_limit: address.hop_limit.max(1),
            label: address.flow_label,
            fragment: Flow::DONT_FRAGMENT,
            id: self.outlet.next_id,
        };
        let seed = (address.source != address.destination).then(|| self.outlet.seeds.get(&flow));
        self.burst = Some(Burst {
            batch: Batch::new(&self.qp.device.shared.pool),
            path: *path,
            flow,
            seed,
        });
        Ok(())
    }

    /// Sends what has been added. A packet that cannot be sent is lost, and counted.
    #[inline]
    pub(crate) fn flush(&mut self) {
        if self.burst.is_some() {
            self.send();
        }
    }

    #[inline(never)]
    fn send(&mut self) {
        let Some(Burst {
            batch,
            path,
            flow,
            seed,
        }) = self.burst.take().filter(|burst| burst.batch.count() != 0)
        else {
            return;
        };
        let (qp, device, count) = (self.qp, &self.qp.device, batch.count());
        let bytes = flow
            .header_size()
            .wrapping_mul(count.into())
            .wrapping_add(batch.bytes());
        self.outlet.next_id = flow.id.wrapping_add(count);
        // Without one, a lone packet would overtake the batch that the receiver's GRO is holding.
        let checksum = device.tx_batching.load(Relaxed);
        let rcu = rcu::read_lock();
        let sent = device
            .source(&path.address, &rcu)
            .and_then(|source| match seed {
                Some(_) => self
                    .outlet
                    .writer
                    .send(batch, &flow, checksum, &source.routes, &rcu)
                    .ok(),
                None => batch.loop_back(&flow, source.interface).map(|datagrams| {
                    device
                        .shared
                        .deliver(datagrams, self.context.nested(), &rcu)
                }),
            });
        if sent.is_none() {
            return qp.count(Counter::SendError, count.into());
        }
        qp.count(Counter::SentPackets, count.into());
        qp.count(Counter::SentBytes, bytes as u64);
    }
}
