// SPDX-License-Identifier: GPL-2.0

//! Sending requests, as far as the window, the pacer and the host allow.

mod packets;

use core::ops::DerefMut;

use super::{
    Requester,
    Slot, //
};
use crate::{
    congestion::Pacer,
    fault::Status,
    ops::{
        OpError,
        PayloadSource, //
        RequesterOps,
    },
    qp::{
        State,
        Transport, //
    },
    time::Time,
    wqe::{
        Local,
        Operation, //
    },
};

/// Why a request goes no further.
enum Stop {
    Wait,
    Fail(Status),
}

impl From<OpError> for Stop {
    fn from(error: OpError) -> Self {
        match error {
            OpError::Again => Self::Wait,
            OpError::Fault => Self::Fail(Status::LocalProtection),
        }
    }
}

/// What stays the same throughout one round of sending.
struct Round {
    now: Time,
    /// The time between packets that the window asks for.
    spacing: u64,
}

impl<S: DerefMut<Target = [Slot]>> Requester<S> {
    pub(super) fn transmit(&mut self, now: Time, ops: &mut impl RequesterOps) {
        let congestion = &mut self.congestion;
        congestion.pacer.stop_waiting();
        congestion.rate.poll(now);
        if self.recovery.is_paused() {
            return;
        }
        // On a short path the bucket would never run dry.
        let long = congestion.rtt.least > Pacer::BURST;
        let spacing = if long {
            congestion.cubic.spacing(congestion.rtt.least)
        } else {
            0
        };
        let (round, mut sent) = (Round { now, spacing }, false);
        loop {
            self.end_repair();
            let before = self.progress.next;
            let outcome = self.send_current(&round, ops);
            sent |= self.progress.next != before;
            if self.attributes.transport != Transport::Rc {
                self.progress.acked = self.progress.next;
            }
            if let Err(Stop::Fail(status)) = outcome {
                self.window.fail_current(status);
            }
            self.retire(ops);
            if outcome.is_err() && !self.ask_again(ops) {
                break;
            }
        }
        if sent && self.attributes.transport == Transport::Rc {
            self.recovery.timers.handle_sent(ops.now());
        }
    }

    /// Goes back to a packet that asked for no ACK, if the request that was to ask will not leave.
    #[inline]
    fn ask_again(&mut self, ops: &impl RequesterOps) -> bool {
        let stuck = |(_, slot): (_, &Slot)| {
            slot.failure.is_some()
                || ops.state() == State::SendDrain && !self.window.current_has_begun()
        };
        let Some(seq) = self
            .progress
            .unasked
            .filter(|_| self.window.current().is_some_and(stuck))
        else {
            return false;
        };
        self.progress.unasked = None;
        if seq >= self.progress.acked {
            self.progress.next = seq;
            self.window.seek(seq);
        }
        seq >= self.progress.acked
    }

    /// Returns whether the next request can leave at once, so that one ACK can serve both.
    #[inline]
    fn is_followed(&mut self, ops: &mut impl RequesterOps) -> bool {
        if self.room() < 2 || self.recovery.repair_end().is_some() || ops.state() != State::Rts {
            return false;
        }
        if self.window.following().is_none() {
            self.fetch(ops);
        }
        self.window.following().is_some_and(|slot| {
            let plain = matches!(
                slot.request.operation,
                Operation::Send(_) | Operation::Write(..)
            );
            plain && slot.failure.is_none() && !slot.request.fence
        })
    }

    #[inline]
    fn fetch(&mut self, ops: &mut impl RequesterOps) -> Option<()> {
        let request = ops.fetch(self.window.vacancy()?)?;
        // This may be the answer to a message, whose ACK must leave first.
        if let Some(ack) = ops
            .take_ack()
            .and_then(|ack| ack.packet(self.attributes.peer))
        {
            let _ = ops.transmit(&ack, PayloadSource::Control);
        }
        let packets = self.attributes.mtu.packets(request.length);
        let failure = match request.operation {
            Operation::Datagram { .. } if packets > 1 => Some(Status::LocalLength),
            _ => request.flaw(self.attributes.transport),
        };
        let packets = match request.operation {
            _ if failure.is_some() => 0,
            Operation::Local(_) => 0,
            Operation::Atomic(..) | Operation::Flush { .. } => 1,
            _ => packets,
        };
        let first = self.progress.assigned;
        self.progress.assigned = first.plus(packets);
        self.window.push(Slot {
            request,
            first,
            packets,
            failure,
        });
        Some(())
    }

    /// Sends some of the request under the cursor. Success means that there may be more to do.
    #[inline]
    fn send_current(&mut self, round: &Round, ops: &mut impl RequesterOps) -> Result<(), Stop> {
        let fresh = !self.window.current_has_begun();
        if !ops.state().sends() || fresh && ops.state() != State::Rts {
            return Err(Stop::Wait);
        }
        if self.window.current().is_none() {
            self.fetch(ops).ok_or(Stop::Wait)?;
        }
        let (index, &slot) = self.window.current().ok_or(Stop::Wait)?;
        if slot.failure.is_some() || fresh && slot.request.fence && self.reads.count() != 0 {
            return Err(Stop::Wait);
        }
        if fresh && !self.peer_sets_migreq && self.reads.would_be_spoilt_by(&slot.request) {
            return Err(Stop::Wait);
        }
        match slot.request.operation {
            Operation::Local(local) if fresh => self.execute(index, &slot, local, ops)?,
            Operation::Local(_) => {}
            operation if operation.is_answered() => {
                self.send_rd_atomic(index, &slot, round, ops)?
            }
            _ => self.send_data(index, &slot, round, ops)?,
        }
        if self.progress.next >= slot.end() {
            self.window.step();
        }
        Ok(())
    }

    fn execute(
        &self,
        index: usize,
        slot: &Slot,
        local: Local,
        ops: &mut impl RequesterOps,
    ) -> Result<(), Stop> {
        // An earlier READ may still have to write through the key that is to go.
        let reading = local == Local::Invalidate && self.reads.count() != 0;
        if reading || slot.request.fence && self.window.has_begun() {
            return Err(Stop::Wait);
        }
        ops.execute(index).map_err(|error| match (error, local) {
            (OpError::Again, _) => Stop::Wait,
            (OpError::Fault, Local::Bind | Local::Invalidate) => Stop::Fail(Status::Bind),
            (OpError::Fault, Local::Register) => Stop::Fail(Status::LocalOperation),
        })
    }

    /// Returns how many more packets the window has room for.
    #[inline]
    fn room(&self) -> u32 {
        let in_flight = self.progress.next.since(self.progress.acked);
        // A peer that still has no receive would drop all but the first.
        let window = match self.recovery.is_not_ready() {
            true => 1,
            false => self.congestion.cubic.window(),
        };
        window.saturating_sub(in_flight)
    }

    #[inline]
    fn note_limited(&mut self) {
        self.congestion.limited_until = self.progress.next;
    }

    /// Moves past `packets` positions, for which a packet has just left.
    #[inline]
    fn advance(&mut self, packets: u32, asked: bool, now: Time) {
        let progress = &mut self.progress;
        if asked {
            (progress.asked, progress.unasked) = (progress.next, None);
            if progress.next == progress.sent {
                self.congestion.rtt.start(progress.next, now);
            } else if self.recovery.timers.expiries() == 0 {
                self.congestion.rtt.start_copy(progress.next, now);
            }
        }
        progress.next = progress.next.plus(packets);
        progress.sent = progress.sent.max(progress.next);
        self.window.begin_current();
    }
}
