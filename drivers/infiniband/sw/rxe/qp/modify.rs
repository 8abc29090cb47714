// SPDX-License-Identifier: GPL-2.0

//! Changing and reading a QP's attributes: `modify_qp` and `query_qp`. Process context.

use kernel::{
    prelude::*,
    sync::{
        atomic::Release,
        Arc, //
    },
};
use rdma_kernel::{
    rdma::qp::{
        Attributes,
        Change,
        State, //
    },
    refusal::Refusal,
    require,
};
use roce::{
    access::Access,
    counter::Counter,
    psn::Psn,
    qp::{
        Mtu,
        Qpn,
        Transport, //
    },
    wire::Half,
    SavedAtomicResult, //
};

use super::{
    error::Cause,
    peer::Peer,
    Qp,
    QpHandle, //
};
use crate::{
    device::limits::{
        self,
        LIMITS, //
    },
    net::path::{
        check_address,
        Path, //
    },
    trace,
};

/// The Q_Key of every GSI QP.
const GSI_QKEY: u32 = 0x8001_0000;

impl QpHandle {
    pub(crate) fn modify_attributes(&self, change: &Change<'_>) -> Result<(), Refusal> {
        modify(&self.qp, &mut self.attributes.lock(), change)
    }

    pub(crate) fn query_attributes(&self) -> Attributes {
        query(&self.qp, &self.attributes.lock())
    }
}

/// Returns what the state machines need of `attributes`.
pub(super) fn protocol_attributes(qp: &Qp, attributes: &Attributes) -> roce::qp::Attributes {
    roce::qp::Attributes {
        transport: qp.transport,
        qpn: qp.number,
        peer: Qpn::new(attributes.dest_qp_num),
        shared_receives: qp.rq.is_srq(),
        // A UD QP has no path MTU. The send queue checks its WQEs against the port's MTU.
        mtu: Mtu::from_code(attributes.path_mtu).unwrap_or(Mtu::MAX),
        qkey: if qp.number == Qpn::GSI {
            GSI_QKEY
        } else {
            attributes.qkey
        },
        access: Access(attributes.qp_access_flags),
        timeout: attributes.timeout,
        retries: attributes.retry_cnt,
        rnr_retries: attributes.rnr_retry,
        rnr_timer: attributes.min_rnr_timer,
        max_rd_atomic: attributes.max_rd_atomic,
        static_rate: attributes
            .address
            .map_or(0, |address| address.static_rate()),
    }
}

fn modify(qp: &Arc<Qp>, attributes: &mut Attributes, change: &Change<'_>) -> Result<(), Refusal> {
    // Packets that have arrived by now are processed in the old state. A peer may disconnect right
    // after its ACK, and the request that it acknowledges must not be flushed.
    Qp::catch_up(qp);
    let changed = Qp::with_tasks_locked(qp, |requester, responder| {
        let old = Attributes {
            state: qp.state(),
            ..*attributes
        };
        let mut new = change.apply(&old)?;
        let address = new.address.map(check_address).transpose()?;
        require!(
            !(old.state == State::Sqd && new.state == State::Sqd && requester.machine.is_busy()),
            EINVAL,
            "qp_state",
            "in SQD, attributes can change only once the send queue has drained",
        );
        let most = LIMITS.max_qp_rd_atom.into();
        limits::check_size("max_rd_atomic", new.max_rd_atomic.into(), most)?;
        limits::check_size("max_dest_rd_atomic", new.max_dest_rd_atomic.into(), most)?;
        if !matches!(new.state, State::Reset | State::Error) {
            qp.device.check_working()?;
        }
        if new.state == State::Reset {
            new = Attributes {
                capacity: old.capacity,
                signal_all: old.signal_all,
                ..Default::default()
            };
        }
        if new.max_dest_rd_atomic != old.max_dest_rd_atomic {
            responder.machine.set_atomic_results(KVec::from_elem(
                SavedAtomicResult::default(),
                SavedAtomicResult::count_for(new.max_dest_rd_atomic),
                GFP_KERNEL_ACCOUNT,
            )?);
        }

        let settings = protocol_attributes(qp, &new);
        requester.machine.configure(settings);
        responder.machine.configure(settings);
        let path = address.map(|address| Path::new(address, qp.number, settings.peer));
        (requester.path, responder.path) = (path, path);
        *qp.peer.lock() = address.map(|address| Peer {
            qpn: settings.peer,
            address: address.destination,
        });
        qp.update_faults();
        match (old.state, new.state) {
            (_, State::Reset) => {
                requester.machine.restart(Psn::default());
                responder.machine.restart(Psn::default());
                qp.shared.withdraw_ack();
                requester.queue.sq.clear();
                if !qp.rq.is_srq() {
                    qp.rq.clear();
                }
                requester.discard_packets(&qp.requester);
                responder.discard_packets(&qp.responder);
            }
            (State::Init, State::Rtr) => responder.machine.restart(Psn::new(new.rq_psn)),
            (State::Rtr, State::Rts) => requester.machine.restart(Psn::new(new.sq_psn)),
            (State::Rts, State::Sqd) => requester
                .machine
                .announce_drain(change.wants_sq_drained_event()),
            _ => {}
        }
        if matches!(new.state, State::Reset | State::Error) {
            qp.memory.faults.cancel();
        }
        match new.state {
            State::Error => qp.cause.note(Cause::Requested),
            State::Sqe => {}
            _ => qp.cause.forget(),
        }
        if new.path_mtu != old.path_mtu && new.path_mtu > qp.device.port.mtu().code().into() {
            qp.count(Counter::MtuMismatch, 1);
        }
        trace::state(&qp.number, old.state, new.state);
        qp.state.store(new.state as u32, Release);
        *attributes = new;
        Ok(old.state)
    });
    // The tasks have work to resume after SQD, to drain in SQD, and to flush in the error state.
    if changed.ok_or_else(Refusal::bug)?? == State::Sqd
        || matches!(attributes.state, State::Sqd | State::Error)
    {
        Qp::schedule(qp, Half::Requester);
        Qp::schedule(qp, Half::Responder);
    }
    Ok(())
}

fn query(qp: &Arc<Qp>, attributes: &Attributes) -> Attributes {
    let mut now = *attributes;
    Qp::with_tasks_locked(qp, |requester, responder| {
        now.state = qp.state();
        now.sq_draining = now.state == State::Sqd && requester.machine.is_busy();
        now.sq_psn = requester.machine.psn().get();
        now.rq_psn = responder.machine.psn().get();
    });
    if qp.transport == Transport::Ud {
        now.path_mtu = qp.device.port.mtu().code().into();
    }
    now
}
