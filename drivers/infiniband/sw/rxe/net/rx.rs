// SPDX-License-Identifier: GPL-2.0

//! Finding the QP that each datagram is for. Runs in the receive softirq, or within a local send.
//!
//! Only the BTH is looked at here, except for QP 1. The rest is checked by whoever runs the QP.

use kernel::sync::{
    rcu,
    Arc, //
};
use rdma_kernel::net::{
    Arrival,
    Datagrams,
    Flow,
    PieceList,
    Receiver, //
};
use roce::{
    fault::Counter,
    qp::Qpn,
    wire::{
        self,
        Half, //
    },
};

use crate::{
    device::Device,
    qp::{
        Context,
        Qp, //
    },
    trace,
    Shared, //
};

type Destination = Result<(Qpn, Half), Counter>;

impl Receiver for Shared {
    fn receive(&self, datagrams: Datagrams, rcu: &rcu::Guard) {
        self.deliver(datagrams, Context::SOFTIRQ, rcu);
    }

    fn out_of_memory(&self, arrival: Arrival, rcu: &rcu::Guard) {
        let reason = Counter::DropNoMemory;
        self.count(Err(reason), arrival, reason, 1, rcu);
    }
}

impl Shared {
    /// Splits `datagrams` into runs for one half of one QP, and hands each over.
    #[inline]
    pub(crate) fn deliver(&self, mut datagrams: Datagrams, context: Context, rcu: &rcu::Guard) {
        let (mut payloads, mut list) = (datagrams.payloads(), PieceList::default());
        let head = payloads.peek(&mut list).unwrap_or_default().first;
        let (mut start, mut likeness, mut current) = (0, wire::likeness(head), wire::peek(head));
        for index in 1..datagrams.number() {
            payloads.advance();
            let head = payloads.peek(&mut list).unwrap_or_default().first;
            if wire::likeness(head) == likeness {
                continue;
            }
            let destination = wire::peek(head);
            if destination != current {
                match datagrams.try_clone() {
                    Some(mut run) => {
                        run.keep(start..index);
                        self.dispatch(current, run, context, rcu);
                    }
                    None => self.count(
                        current,
                        datagrams.arrival(),
                        Counter::DropNoMemory,
                        index.wrapping_sub(start),
                        rcu,
                    ),
                }
                start = index;
            }
            (likeness, current) = (wire::likeness(head), destination);
        }
        datagrams.keep(start..u16::MAX);
        self.dispatch(current, datagrams, context, rcu);
    }

    #[inline]
    fn dispatch(
        &self,
        destination: Destination,
        datagrams: Datagrams,
        context: Context,
        rcu: &rcu::Guard,
    ) {
        let (arrival, number) = (datagrams.arrival(), datagrams.number());
        let delivered = destination.and_then(|(qpn, half)| {
            let flow = || datagrams.flow().ok_or(Counter::DropIpHeader);
            let qp = match qpn {
                Qpn::MULTICAST => return self.multicast(&flow()?, half, &datagrams, rcu),
                Qpn::GSI => self.management(&flow()?, &datagrams, rcu)?,
                _ => self.qps.get(qpn.get(), rcu),
            };
            Qp::receive(qp.ok_or(Counter::DropNoQp)?, half, datagrams, Some(context));
            Ok(())
        });
        if let Err(reason) = delivered {
            self.count(destination, arrival, reason, number, rcu);
        }
    }

    /// Returns the QP 1 that may have `datagrams`. They have one sender, and fail together.
    #[cold]
    fn management<'a>(
        &'a self,
        flow: &Flow,
        datagrams: &Datagrams,
        rcu: &'a rcu::Guard,
    ) -> Result<Option<&'a Arc<Qp>>, Counter> {
        let device = self
            .addressee(flow, datagrams.arrival(), rcu)
            .ok_or(Counter::DropNoQp)?;
        let (mut payloads, mut list) = (datagrams.payloads(), PieceList::default());
        while let Some(payload) = super::peek(&payloads, &mut list) {
            device.mads.admit(payload)?;
            payloads.advance();
        }
        Ok(device.gsi.get(Qpn::GSI.get(), rcu))
    }

    /// Gives a copy to each member of the group, on every device that has an address on the
    /// interface. The members run on an engine, so that one packet cannot buy many budgets here.
    fn multicast(
        &self,
        flow: &Flow,
        half: Half,
        datagrams: &Datagrams,
        rcu: &rcu::Guard,
    ) -> Result<(), Counter> {
        let mut delivered = Err(Counter::DropNoQp);
        for device in self.devices.values(rcu) {
            if device.port.sources.on(datagrams.arrival(), rcu).is_none() {
                continue;
            }
            for qp in device.groups.members(flow.destination) {
                let copy = datagrams.try_clone().ok_or(Counter::DropNoMemory)?;
                Qp::receive(&qp, half, copy, None);
                delivered = Ok(());
            }
        }
        delivered
    }

    /// Returns the device that has the destination of `flow`. Where several have, the address on
    /// the interface of `arrival` comes first, and that interface's own device before its parent's.
    fn addressee<'a>(
        &'a self,
        flow: &Flow,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Arc<Device>> {
        let mut best = None;
        for device in self.devices.values(rcu) {
            let port = &device.port;
            for source in port.sources.listeners(flow.destination, arrival, rcu) {
                let rank = (source.is_on(arrival), source.interface == port.interface);
                if best.is_none_or(|(highest, _)| rank > highest) {
                    best = Some((rank, device));
                }
            }
        }
        best.map(|(_, device)| device)
    }

    /// Returns the device that counts a packet which has reached no QP: one with an address on the
    /// interface of `arrival`, or else one that could have taken the packet.
    fn nearest<'a>(&'a self, arrival: Arrival, rcu: &'a rcu::Guard) -> Option<&'a Arc<Device>> {
        let devices = || self.devices.values(rcu);
        let hears = |device: &&Arc<Device>| {
            let mut sources = device.port.sources.iter(rcu);
            sources.any(|source| source.hears(arrival, rcu))
        };
        devices()
            .find(|device| device.port.sources.on(arrival, rcu).is_some())
            .or_else(|| devices().find(hears))
    }

    #[cold]
    fn count(
        &self,
        destination: Destination,
        arrival: Arrival,
        reason: Counter,
        number: u16,
        rcu: &rcu::Guard,
    ) {
        let qpn = destination.map_or(Qpn::new(0), |(qpn, _)| qpn);
        trace::counted(&qpn, reason, number.into());
        if let Some(device) = self.nearest(arrival, rcu) {
            device.counters.add(reason, number.into());
        }
    }
}
