// SPDX-License-Identifier: GPL-2.0

//! Emitting the tracepoints of `Documentation/watching.rst`. Any context.
//!
//! While a tracepoint is off its arguments are not computed, or even loaded: hence the references.

use kernel::str::CStr;
use rdma_kernel::rdma::{
    cq::Completion,
    qp::State, //
};
use roce::{
    counter::Counter,
    psn::{
        Psn,
        Seq, //
    },
    qp::Qpn,
    wire::{
        ExpectedMiddles,
        Outgoing,
        Packet, //
    },
};

// `include/trace/events/rxe.h` defines them.
rdma_kernel::tracepoints! {
    rxe:
    /// Consecutive packets with one opcode are sent.
    tx(qpn: u32, opcode: u8, psn: u32, payload: u32, count: u32);
    /// Consecutive packets with one opcode have reached their QP with a correct ICRC.
    rx(qpn: u32, opcode: u8, psn: u32, payload: u32, count: u32);
    /// Packets are dropped.
    drop(qpn: u32, reason: &CStr, count: u64);
    /// A requester retransmits from `psn`.
    retransmit(qpn: u32, reason: &CStr, psn: u32, outstanding: u32);
    /// A congestion window has changed.
    window(qpn: u32, window: u32, rtt: u64);
    /// A QP changes its state.
    qp_state(qpn: u32, from: &CStr, to: &CStr);
    /// A completion is added to a CQ.
    completion(qpn: u32, id: u64, opcode: u32, status: u8, length: u32);
}

#[inline(always)]
pub(crate) fn sent(qpn: &Qpn, packet: &Outgoing, count: u32) {
    if tx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        tx::emit(qpn.get(), opcode, psn, packet.payload, count);
    }
}

#[inline(always)]
pub(crate) fn received(qpn: &Qpn, packet: &Packet<'_>) {
    if rx::is_on() {
        let (opcode, psn) = (packet.opcode.code, packet.header.psn.get());
        rx::emit(qpn.get(), opcode, psn, packet.length(), 1);
    }
}

/// Records the `count` packets that precede `middles.next()`.
#[inline(always)]
pub(crate) fn received_fast(qpn: &Qpn, middles: &ExpectedMiddles, count: u32) {
    if rx::is_on() {
        let psn = Psn::new(middles.next().psn().get().wrapping_sub(count)).get();
        let payload = middles.payload_len().try_into().unwrap_or(0);
        rx::emit(qpn.get(), middles.opcode(), psn, payload, count);
    }
}

/// Records an addition to `counter`, if that counts dropped packets.
#[inline(always)]
pub(crate) fn counted(qpn: &Qpn, counter: Counter, amount: u64) {
    if drop::is_on() && counter.is_drop() {
        drop::emit(qpn.get(), counter.name(), amount);
    }
}

/// Records that the requester goes back to `from`, when all before `sent` has been transmitted.
#[inline(always)]
pub(crate) fn resend(qpn: &Qpn, reason: Counter, from: Seq, sent: Seq) {
    if retransmit::is_on() {
        retransmit::emit(qpn.get(), reason.name(), from.psn().get(), sent.since(from));
    }
}

/// Records the congestion window and the round-trip time that `now` returns, if the window differs
/// from the `last` that was recorded.
#[inline(always)]
pub(crate) fn window(qpn: &Qpn, last: &mut u32, now: impl FnOnce() -> (u32, u64)) {
    if window::is_on() {
        let (window, round_trip) = now();
        if core::mem::replace(last, window) != window {
            window::emit(qpn.get(), window, round_trip);
        }
    }
}

#[inline(always)]
pub(crate) fn state(qpn: &Qpn, old: State, new: State) {
    if qp_state::is_on() && old != new {
        qp_state::emit(qpn.get(), old.name(), new.name());
    }
}

#[inline(always)]
pub(crate) fn completion(qpn: &Qpn, id: u64, completion: &Completion) {
    if completion::is_on() {
        let (opcode, status) = (completion.opcode as u32, completion.status);
        completion::emit(qpn.get(), id, opcode, status, completion.length);
    }
}
