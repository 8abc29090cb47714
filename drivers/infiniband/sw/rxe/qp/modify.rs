// SPDX-License-Identifier: GPL-2.0

//! Changing and reading a QP's attributes. Process context, under the lock of those attributes.

use kernel::{
    prelude::*,
    sync::{
        atomic::Release,
        Arc, //
    },
};
use rdma_kernel::rdma::qp::{
    Attributes,
    Change,
    State, //
};
use roce::{
    access::Access,
    fault::Counter,
    psn::Psn,
    qp::{
        Mtu,
        Qpn,
        Transport, //
    },
    wire::Half,
    ResponderResource, //
};

use super::{
    cause::Cause,
    Qp, //
};
use crate::{
    ah,
    limits::LIMITS,
    net::tx::Path,
    trace, //
};

/// The Q_Key of every GSI QP.
const GSI_QKEY: u32 = 0x8001_0000;

/// Returns what the protocol machines need of `attributes`.
pub(super) fn settings(qp: &Qp, attributes: &Attributes) -> roce::qp::Attributes {
    roce::qp::Attributes {
        transport: qp.transport,
        qpn: qp.number,
        peer: Qpn::new(attributes.peer_qpn),
        shared_receives: qp.receives.is_shared(),
        // Datagrams are held to the port's MTU as they are fetched.
        mtu: Mtu::from_code(attributes.path_mtu).unwrap_or(Mtu::MAX),
        qkey: if qp.number == Qpn::GSI {
            GSI_QKEY
        } else {
            attributes.qkey
        },
        access: Access(attributes.access),
        timeout: attributes.timeout,
        retries: attributes.retries,
        rnr_retries: attributes.rnr_retries,
        rnr_timer: attributes.rnr_timer,
        max_rd_atomic: attributes.max_rd_atomic,
        static_rate: attributes
            .address
            .map_or(0, |address| address.static_rate()),
    }
}

pub(super) fn modify(qp: &Arc<Qp>, attributes: &mut Attributes, change: &Change<'_>) -> Result {
    // What has arrived by now meets the old state. A peer may disconnect right after its ACK, and
    // the request that it answers must not be flushed.
    Qp::catch_up(qp);
    let changed = Qp::pause(qp, |requester, responder| {
        let old = Attributes {
            state: qp.state(),
            ..*attributes
        };
        let mut new = change.apply(&old)?;
        let address = new.address.map(ah::check).transpose()?;
        // The path may change only once nothing is under way on it.
        let draining = old.state == State::SendDrain
            && new.state == State::SendDrain
            && requester.machine.is_busy();
        if new.max_rd_atomic.max(new.max_dest_rd_atomic) > LIMITS.reads || draining {
            return Err(EINVAL);
        }
        if new.state == State::Reset {
            new = Attributes {
                capacity: old.capacity,
                signal_all: old.signal_all,
                ..Default::default()
            };
        }
        if new.max_dest_rd_atomic != old.max_dest_rd_atomic {
            responder.machine.set_depth(KVec::from_elem(
                ResponderResource::default(),
                ResponderResource::places(new.max_dest_rd_atomic),
                GFP_KERNEL_ACCOUNT,
            )?);
        }

        let settings = settings(qp, &new);
        requester.machine.configure(settings);
        responder.machine.configure(settings);
        let path = address.map(|address| Path {
            address,
            port: address.source_port(qp.number.get(), new.peer_qpn),
        });
        (requester.path, responder.path) = (path, path);
        match (old.state, new.state) {
            (_, State::Reset) => {
                requester.machine.restart(Psn::default());
                responder.machine.restart(Psn::default());
                qp.ack.set(None);
                requester.queue.clear();
                if !qp.receives.is_shared() {
                    qp.receives.clear();
                }
                requester.forget_packets(&qp.requester);
                responder.forget_packets(&qp.responder);
            }
            (State::Init, State::Rtr) => responder.machine.restart(Psn::new(new.receive_psn)),
            (State::Rtr, State::Rts) => requester.machine.restart(Psn::new(new.send_psn)),
            (State::Rts, State::SendDrain) => {
                requester.machine.announce_drain(change.announces_drain())
            }
            _ => {}
        }
        if matches!(new.state, State::Reset | State::Error) {
            qp.faults.cancel();
        }
        match new.state {
            State::Error => qp.cause.note(Cause::Requested),
            State::SendError => {}
            _ => qp.cause.forget(),
        }
        if new.path_mtu != old.path_mtu && new.path_mtu > qp.device.port.mtu().code().into() {
            qp.count(Counter::MtuMismatch, 1);
        }
        trace::state(qp, old.state, new.state);
        qp.state.store(new.state as u32, Release);
        *attributes = new;
        Ok(old.state)
    });
    // Otherwise there is nothing to flush, drain or resume.
    if changed.ok_or(EINVAL)?? == State::SendDrain
        || matches!(attributes.state, State::SendDrain | State::Error)
    {
        Qp::schedule(qp, Half::Requester);
        Qp::schedule(qp, Half::Responder);
    }
    Ok(())
}

pub(super) fn query(qp: &Arc<Qp>, attributes: &Attributes) -> Attributes {
    let mut now = *attributes;
    Qp::pause(qp, |requester, responder| {
        now.state = qp.state();
        now.draining = now.state == State::SendDrain && requester.machine.is_busy();
        now.send_psn = requester.machine.psn().get();
        now.receive_psn = responder.machine.expected().psn().get();
    });
    if qp.transport == Transport::Ud {
        now.path_mtu = qp.device.port.mtu().code().into();
    }
    now
}
