// SPDX-License-Identifier: GPL-2.0

//! Emitting the tracepoints of `Documentation/watching.rst`. Any context.
//!
//! While a tracepoint is off its arguments are not computed, or even loaded: hence the references.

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

#[inline(always)]
pub(crate) fn sent(qpn: &Qpn, packet: &Outgoing, count: u32) {
    if trace::tx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        trace::tx::emit(qpn.get(), opcode, psn, packet.payload, count);
    }
}

#[inline(always)]
pub(crate) fn received(qpn: &Qpn, packet: &Packet<'_>) {
    if trace::rx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        trace::rx::emit(qpn.get(), opcode, psn, packet.length(), 1);
    }
}

/// Records the `count` packets that `middles` has just moved past.
#[inline(always)]
pub(crate) fn received_middles(qpn: &Qpn, middles: &Middles, count: u32) {
    if trace::rx::is_on() {
        let psn = Psn::new(middles.next().psn().get().wrapping_sub(count)).get();
        let payload = middles.payload().try_into().unwrap_or(0);
        trace::rx::emit(qpn.get(), middles.opcode(), psn, payload, count);
    }
}

/// Records an addition to `counter`, if that counts dropped packets.
#[inline(always)]
pub(crate) fn counted(qpn: &Qpn, counter: Counter, amount: u64) {
    if trace::drop::is_on() && counter.is_drop() {
        trace::drop::emit(qpn.get(), counter.name(), amount);
    }
}

#[inline(always)]
pub(crate) fn resend(qpn: &Qpn, reason: Counter, from: Seq, sent: Seq) {
    if trace::retransmit::is_on() {
        trace::retransmit::emit(qpn.get(), reason.name(), from.psn().get(), sent.since(from));
    }
}

/// Records the congestion window and the round-trip time that `now` returns, if the window differs
/// from the `last` that was recorded.
#[inline(always)]
pub(crate) fn window(qpn: &Qpn, last: &mut u32, now: impl FnOnce() -> (u32, u64)) {
    if trace::window::is_on() {
        let (window, round_trip) = now();
        if core::mem::replace(last, window) != window {
            trace::window::emit(qpn.get(), window, round_trip);
        }
    }
}

#[inline(always)]
pub(crate) fn state(qpn: &Qpn, old: State, new: State) {
    if trace::qp_state::is_on() && old != new {
        trace::qp_state::emit(qpn.get(), old.name(), new.name());
    }
}

#[inline(always)]
pub(crate) fn completion(qpn: &Qpn, id: u64, completion: &Completion) {
    if trace::completion::is_on() {
        let (opcode, status) = (completion.opcode as u32, completion.status);
        trace::completion::emit(qpn.get(), id, opcode, status, completion.length);
    }
}
