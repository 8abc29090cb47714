// SPDX-License-Identifier: GPL-2.0

//! Feeding the tracepoints. While one is off, its arguments are not worked out. Any context.

use rdma_kernel::{
    rdma::{
        cq::Completion,
        qp::State, //
    },
    trace,
};
use roce::{
    fault::Counter,
    psn::{
        Psn,
        Seq, //
    },
    qp::Qpn,
    wire::{
        Middles,
        Outgoing,
        Packet, //
    },
};

use crate::qp::Qp;

#[inline(always)]
pub(crate) fn sent(qp: &Qp, packet: &Outgoing, count: u32) {
    if trace::tx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        trace::tx::emit(qp.number.get(), opcode, psn, packet.payload, count);
    }
}

#[inline(always)]
pub(crate) fn received(qp: &Qp, packet: &Packet<'_>) {
    if trace::rx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        trace::rx::emit(qp.number.get(), opcode, psn, packet.length(), 1);
    }
}

/// Records the `count` packets that `middles` has just moved past.
#[inline(always)]
pub(crate) fn received_middles(qp: &Qp, middles: &Middles, count: u32) {
    if trace::rx::is_on() {
        let psn = Psn::new(middles.next().psn().get().wrapping_sub(count)).get();
        let payload = middles.payload().try_into().unwrap_or(0);
        trace::rx::emit(qp.number.get(), middles.opcode(), psn, payload, count);
    }
}

/// Records a count, if it is one of packets that are dropped.
#[inline(always)]
pub(crate) fn counted(qpn: &Qpn, counter: Counter, amount: u64) {
    if trace::drop::is_on() && counter.is_drop() {
        trace::drop::emit(qpn.get(), counter.name(), amount);
    }
}

#[inline(always)]
pub(crate) fn resend(qp: &Qp, reason: Counter, from: Seq, sent: Seq) {
    if trace::retransmit::is_on() {
        trace::retransmit::emit(
            qp.number.get(),
            reason.name(),
            from.psn().get(),
            sent.since(from),
        );
    }
}

/// Records the window and the round trip that `now` returns, unless that window was the `last`.
#[inline(always)]
pub(crate) fn window(qp: &Qp, last: &mut u32, now: impl FnOnce() -> (u32, u64)) {
    if trace::window::is_on() {
        let (window, round_trip) = now();
        if core::mem::replace(last, window) != window {
            trace::window::emit(qp.number.get(), window, round_trip);
        }
    }
}

#[inline(always)]
pub(crate) fn state(qp: &Qp, old: State, new: State) {
    if trace::qp_state::is_on() && old != new {
        trace::qp_state::emit(qp.number.get(), old.name(), new.name());
    }
}

#[inline(always)]
pub(crate) fn completion(qp: &Qp, id: u64, completion: &Completion) {
    if trace::completion::is_on() {
        let (opcode, status) = (completion.opcode as u32, completion.status);
        trace::completion::emit(qp.number.get(), id, opcode, status, completion.length);
    }
}
