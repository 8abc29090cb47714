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
}

impl Shared {
    /// Splits `datagrams` into runs for one half of one QP, and hands each over.
    #[inline]
    pub(crate) fn deliver(&self, mut datagrams: Datagrams, context: Context, rcu: &rcu::Guard) {
        let mut payloads = datagrams.payloads();
        let mut first = payloads.next().unwrap_or(&[]);
        let (mut start, mut current) = (0, wire::peek(first));
        for (payload, index) in payloads.zip(1..u16::MAX) {
            if wire::is_alike(first, payload) {
                continue;
            }
            let destination = wire::peek(payload);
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
            (first, current) = (payload, destination);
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
            .device(Some(flow), datagrams.arrival(), rcu)
            .ok_or(Counter::DropNoQp)?;
        datagrams
            .payloads()
            .try_for_each(|payload| device.mads.admit(payload))?;
        Ok(device.gsi.get(Qpn::GSI.get(), rcu))
    }

    /// The members run on an engine, so that one packet cannot buy many budgets here.
    fn multicast(
        &self,
        flow: &Flow,
        half: Half,
        datagrams: &Datagrams,
        rcu: &rcu::Guard,
    ) -> Result<(), Counter> {
        let device = self
            .device(None, datagrams.arrival(), rcu)
            .ok_or(Counter::DropNoQp)?;
        let mut member = Some(
            device
                .groups
                .member(flow.destination, Qpn::new(0))
                .ok_or(Counter::DropNoQp)?,
        );
        while let Some(qp) = member {
            Qp::receive(
                &qp,
                half,
                datagrams.try_clone().ok_or(Counter::DropNoMemory)?,
                None,
            );
            member = device
                .groups
                .member(flow.destination, Qpn::new(qp.number.get().wrapping_add(1)));
        }
        Ok(())
    }

    /// Returns a device that hears `arrival` and, if there is a `flow`, has its destination.
    fn device<'a>(
        &'a self,
        flow: Option<&Flow>,
        arrival: Arrival,
        rcu: &'a rcu::Guard,
    ) -> Option<&'a Arc<Device>> {
        let address = flow.map(|flow| flow.destination);
        self.devices
            .values(rcu)
            .find(|device| device.port.listener(address, arrival, rcu).is_some())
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
        if let Some(device) = self.device(None, arrival, rcu) {
            device.counters.add(reason, number.into());
        }
    }
}
