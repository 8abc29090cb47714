// SPDX-License-Identifier: GPL-2.0

//! Sending requests, as far as the window, the pacer and the host allow.

mod packets;

use core::ops::DerefMut;

use super::{
    Sender,
    Slot, //
};
use crate::{
    congestion::Pacer,
    fault::Status,
    host::{
        Refusal,
        SenderHost,
        Source, //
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

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Later => Self::Wait,
            Refusal::Fault => Self::Fail(Status::LocalProtection),
        }
    }
}

/// What stays the same throughout one round of sending.
struct Round {
    now: Time,
    /// The time between packets that the window asks for.
    spacing: u64,
}

impl<S: DerefMut<Target = [Slot]>> Sender<S> {
    pub(super) fn transmit(&mut self, now: Time, host: &mut impl SenderHost) {
        let governor = &mut self.governor;
        governor.pacer.stop_waiting();
        governor.rate.poll(now);
        if self.recovery.is_paused() {
            return;
        }
        // On a short path the bucket would never run dry.
        let long = governor.rtt.least > Pacer::BURST;
        let spacing = if long {
            governor.cubic.spacing(governor.rtt.least)
        } else {
            0
        };
        let (round, mut sent) = (Round { now, spacing }, false);
        loop {
            self.end_repair();
            let before = self.progress.next;
            let outcome = self.send_current(&round, host);
            sent |= self.progress.next != before;
            if self.attributes.transport != Transport::Rc {
                self.progress.acked = self.progress.next;
            }
            if let Err(Stop::Fail(status)) = outcome {
                self.window.fail_current(status);
            }
            self.retire(host);
            if outcome.is_err() && !self.ask_again(host) {
                break;
            }
        }
        if sent && self.attributes.transport == Transport::Rc {
            self.recovery.timers.handle_sent(host.now());
        }
    }

    /// Goes back to a packet that asked for no ACK, if the request that was to ask will not leave.
    #[inline]
    fn ask_again(&mut self, host: &impl SenderHost) -> bool {
        let stuck = |(_, slot): (_, &Slot)| {
            slot.failure.is_some()
                || host.state() == State::SendDrain && !self.window.current_has_begun()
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
    fn is_followed(&mut self, host: &mut impl SenderHost) -> bool {
        if self.room() < 2 || self.recovery.repair_end().is_some() || host.state() != State::Rts {
            return false;
        }
        if self.window.following().is_none() {
            self.fetch(host);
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
    fn fetch(&mut self, host: &mut impl SenderHost) -> Option<()> {
        let request = host.fetch(self.window.vacancy()?)?;
        // This may be the answer to a message, whose ACK must leave first.
        if let Some(ack) = host
            .take_ack()
            .and_then(|ack| ack.packet(self.attributes.peer))
        {
            let _ = host.transmit(&ack, Source::Control);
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
    fn send_current(&mut self, round: &Round, host: &mut impl SenderHost) -> Result<(), Stop> {
        let fresh = !self.window.current_has_begun();
        if !host.state().sends() || fresh && host.state() != State::Rts {
            return Err(Stop::Wait);
        }
        if self.window.current().is_none() {
            self.fetch(host).ok_or(Stop::Wait)?;
        }
        let (index, &slot) = self.window.current().ok_or(Stop::Wait)?;
        if slot.failure.is_some() || fresh && slot.request.fence && self.reads.count() != 0 {
            return Err(Stop::Wait);
        }
        if fresh && !self.peer_sets_migreq && self.reads.would_be_spoilt_by(&slot.request) {
            return Err(Stop::Wait);
        }
        match slot.request.operation {
            Operation::Local(local) if fresh => self.execute(index, &slot, local, host)?,
            Operation::Local(_) => {}
            operation if operation.is_answered() => {
                self.send_question(index, &slot, round, host)?
            }
            _ => self.send_data(index, &slot, round, host)?,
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
        host: &mut impl SenderHost,
    ) -> Result<(), Stop> {
        // An earlier READ may still have to write through the key that is to go.
        let reading = local == Local::Invalidate && self.reads.count() != 0;
        if reading || slot.request.fence && self.window.has_begun() {
            return Err(Stop::Wait);
        }
        host.execute(index)
            .map_err(|refusal| match (refusal, local) {
                (Refusal::Later, _) => Stop::Wait,
                (Refusal::Fault, Local::Bind | Local::Invalidate) => Stop::Fail(Status::Bind),
                (Refusal::Fault, Local::Register) => Stop::Fail(Status::LocalOperation),
            })
    }

    /// Returns how many more packets the window has room for.
    #[inline]
    fn room(&self) -> u32 {
        let in_flight = self.progress.next.since(self.progress.acked);
        // A peer that still has no receive would drop all but the first.
        let window = match self.recovery.is_not_ready() {
            true => 1,
            false => self.governor.cubic.window(),
        };
        window.saturating_sub(in_flight)
    }

    #[inline]
    fn note_limited(&mut self) {
        self.governor.limited_until = self.progress.next;
    }

    /// Moves past `packets` positions, for which a packet has just left.
    #[inline]
    fn advance(&mut self, packets: u32, asked: bool, now: Time) {
        let progress = &mut self.progress;
        if asked {
            (progress.asked, progress.unasked) = (progress.next, None);
            if progress.next == progress.sent {
                self.governor.rtt.start(progress.next, now);
            } else if self.recovery.timers.expiries() == 0 {
                self.governor.rtt.start_copy(progress.next, now);
            }
        }
        progress.next = progress.next.plus(packets);
        progress.sent = progress.sent.max(progress.next);
        self.window.begin_current();
    }
}
