// SPDX-License-Identifier: GPL-2.0

//! Demultiplexing: finding the QP for each packet of a batch that has arrived.
//!
//! This runs in the receive softirq, or within a send to a local QP. Only the BTH is looked at,
//! except for QP 1. The QP's task checks the rest.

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
    counter::Counter,
    qp::Qpn,
    wire::{
        self,
        Half, //
    },
};

use super::{
    DeviceQps,
    Qp,
    QpTable, //
};
use crate::{
    device::Device,
    net::{
        self,
        tx::{
            Bypass,
            Route, //
        },
    },
    sched::Context,
    trace,
};

/// Where a packet goes, or the counter for why it is dropped.
type Destination = Result<(Qpn, Half), Counter>;

/// Takes what one half of a QP, running in some context, does not send through the IP stack.
pub(super) struct LocalDelivery<'a> {
    qp: &'a Arc<Qp>,
    half: Half,
    context: Context,
}

impl<'a> LocalDelivery<'a> {
    #[inline]
    pub(super) fn new(qp: &'a Arc<Qp>, half: Half, context: Context) -> Self {
        Self { qp, half, context }
    }
}

impl Bypass for LocalDelivery<'_> {
    #[inline]
    fn deliver(&self, datagrams: Datagrams, rcu: &rcu::Guard) {
        self.qp.table.deliver(datagrams, self.context.nested(), rcu);
    }

    #[inline]
    fn diverts(&self) -> bool {
        self.qp.diverts()
    }

    fn divert(&self, datagrams: Datagrams, route: Route) -> Option<Datagrams> {
        Qp::divert_sent(self.qp, self.half, datagrams, route)
    }
}

impl Receiver for QpTable {
    fn receive(&self, datagrams: Datagrams, rcu: &rcu::Guard) {
        self.deliver(datagrams, Context::SOFTIRQ, rcu);
    }

    fn out_of_memory(&self, arrival: Arrival, rcu: &rcu::Guard) {
        let reason = Counter::DropNoMemory;
        self.count_drop(Err(reason), arrival, reason, 1, rcu);
    }
}

impl QpTable {
    /// Splits a batch wherever the QP or its half changes, and passes each part on. GRO merges by
    /// addresses and ports, so one batch can have packets for several.
    #[inline]
    fn deliver(&self, mut datagrams: Datagrams, context: Context, rcu: &rcu::Guard) {
        let (mut payloads, mut list) = (datagrams.payloads(), PieceList::default());
        let head = payloads.peek(&mut list).unwrap_or_default().first;
        let (mut start, mut bth_prefix, mut current) =
            (0, wire::bth_prefix(head), wire::peek(head));
        for index in 1..datagrams.count() {
            payloads.advance();
            let head = payloads.peek(&mut list).unwrap_or_default().first;
            if wire::bth_prefix(head) == bth_prefix {
                continue;
            }
            let destination = wire::peek(head);
            if destination != current {
                match datagrams.try_clone() {
                    Some(mut part) => {
                        part.keep(start..index);
                        self.dispatch(current, part, context, rcu);
                    }
                    None => self.count_drop(
                        current,
                        datagrams.arrival(),
                        Counter::DropNoMemory,
                        index.wrapping_sub(start),
                        rcu,
                    ),
                }
                start = index;
            }
            (bth_prefix, current) = (wire::bth_prefix(head), destination);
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
        let (arrival, number) = (datagrams.arrival(), datagrams.count());
        let delivered = destination.and_then(|(qpn, half)| {
            let flow = || datagrams.flow().ok_or(Counter::DropIpHeader);
            let qp = match qpn {
                Qpn::MULTICAST => return self.multicast(&flow()?, half, &datagrams, rcu),
                Qpn::GSI => self.gsi_qp(&flow()?, &datagrams, rcu)?,
                _ => self.qps.get(qpn.get(), rcu),
            };
            Qp::receive(qp.ok_or(Counter::DropNoQp)?, half, datagrams, Some(context));
            Ok(())
        });
        if let Err(reason) = delivered {
            self.count_drop(destination, arrival, reason, number, rcu);
        }
    }

    /// Returns the QP 1 that `datagrams` are for. If the MAD filter refuses one, all are dropped,
    /// since they have the same source.
    #[cold]
    fn gsi_qp<'a>(
        &'a self,
        flow: &Flow,
        datagrams: &Datagrams,
        rcu: &'a rcu::Guard,
    ) -> Result<Option<&'a Arc<Qp>>, Counter> {
        let qps = self
            .device_for(flow, datagrams.arrival(), rcu)
            .ok_or(Counter::DropNoQp)?;
        let (mut payloads, mut list) = (datagrams.payloads(), PieceList::default());
        while let Some(payload) = net::peek(&payloads, &mut list) {
            qps.mad_filter.admit(payload)?;
            payloads.advance();
        }
        Ok(qps.gsi.get(Qpn::GSI.get(), rcu))
    }

    /// Gives a copy to each member of the group, on every device that has an address on the
    /// interface. The members run on engines, so that one packet cannot cause many runs in a
    /// softirq.
    fn multicast(
        &self,
        flow: &Flow,
        half: Half,
        datagrams: &Datagrams,
        rcu: &rcu::Guard,
    ) -> Result<(), Counter> {
        let mut delivered = Err(Counter::DropNoQp);
        for qps in self.devices.values(rcu) {
            if qps
                .device
                .port
                .gids
                .any_on(datagrams.arrival(), rcu)
                .is_none()
            {
                continue;
            }
            for qp in qps.groups.members(flow.destination) {
                let copy = datagrams.try_clone().ok_or(Counter::DropNoMemory)?;
                Qp::receive(&qp, half, copy, None);
                delivered = Ok(());
            }
        }
        delivered
    }

    /// Returns the device that has the destination address of `flow`. If several have it, one that
    /// has it on the interface of arrival is preferred. Next, a device whose own interface has the
    /// address is preferred to one that has inherited it from an upper interface.
    fn device_for<'a>(
        &'a self,
        flow: &Flow,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Arc<DeviceQps>> {
        let mut best = None;
        for qps in self.devices.values(rcu) {
            let port = &qps.device.port;
            for gid in port.gids.accepting(flow.destination, arrival, rcu) {
                let rank = (gid.is_on(arrival), gid.interface == port.interface);
                if best.is_none_or(|(highest, _)| rank > highest) {
                    best = Some((rank, qps));
                }
            }
        }
        best.map(|(_, qps)| qps)
    }

    /// Returns the device that counts a packet which has reached no QP: one with an address on the
    /// interface of `arrival`, or else one that could have taken the packet.
    fn device_for_drops<'a>(
        &'a self,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Arc<Device>> {
        let devices = || self.globals.devices.values(rcu);
        let accepts = |device: &&Arc<Device>| {
            let mut gids = device.port.gids.iter(rcu);
            gids.any(|gid| gid.accepts(arrival, rcu))
        };
        devices()
            .find(|device| device.port.gids.any_on(arrival, rcu).is_some())
            .or_else(|| devices().find(accepts))
    }

    #[cold]
    fn count_drop(
        &self,
        destination: Destination,
        arrival: Arrival,
        reason: Counter,
        number: u16,
        rcu: &rcu::Guard,
    ) {
        let qpn = destination.map_or(Qpn::new(0), |(qpn, _)| qpn);
        trace::counted(&qpn, reason, number.into());
        if let Some(device) = self.device_for_drops(arrival, rcu) {
            device.counters.port.add(reason, number.into());
        }
    }
}

impl Qp {
    /// [Delivers](Self::deliver) `datagrams`, unless injected faults divert them.
    #[inline]
    fn receive(this: &Arc<Self>, half: Half, mut datagrams: Datagrams, context: Option<Context>) {
        if this.faults.is_active() {
            let Some(rest) = Self::divert_received(this, half, datagrams, context) else {
                return;
            };
            datagrams = rest;
        }
        Self::deliver(this, half, datagrams, context);
    }

    /// Gives `datagrams` to `half`, and runs its task in `context` or else on an engine.
    #[inline(always)]
    pub(super) fn deliver(
        this: &Arc<Self>,
        half: Half,
        datagrams: Datagrams,
        context: Option<Context>,
    ) {
        match half {
            Half::Requester => this.requester.receive(this, datagrams, context),
            Half::Responder => {
                this.shared.note_request();
                this.responder.receive(this, datagrams, context);
            }
        }
    }
}
