// SPDX-License-Identifier: GPL-2.0

//! Fetching and transmitting send WQEs, as far as the congestion window, the pacer and the ops
//! allow.

mod packets;

use core::ops::DerefMut;

use super::{
    count_failure,
    outstanding::Entry,
    Requester,
    Slot, //
};
use crate::{
    congestion::Pacer,
    counter::Counter,
    fault::{
        Status,
        Syndrome, //
    },
    ops::{
        OpError,
        RequesterOps, //
    },
    psn::Seq,
    qp::{
        Attributes,
        State,
        Transport, //
    },
    reason::Reason,
    time::{
        self,
        Time, //
    },
    wqe::{
        Local,
        Operation,
        Request, //
    },
};

/// Why the current WQE cannot go on.
enum Stop {
    Wait,
    /// An op has refused its key or its memory.
    Fail(Status),
    Injected(Status),
}

impl From<OpError> for Stop {
    fn from(error: OpError) -> Self {
        match error {
            OpError::Again => Self::Wait,
            OpError::BadAccess => Self::Fail(Status::LocalProtection),
        }
    }
}

/// What stays the same throughout one call of [`Requester::transmit`].
struct TransmitPass {
    now: Time,
    /// The time between packets that spreads the congestion window over the round trip.
    spacing: u64,
}

impl<W: 'static, S: DerefMut<Target = [Slot<W>]>> Requester<S> {
    pub(super) fn transmit(&mut self, now: Time, ops: &mut impl RequesterOps<W>) {
        let congestion = &mut self.congestion;
        congestion.pacer.stop_waiting();
        congestion.rate.poll(now);
        if self.recovery.is_in_rnr_wait() {
            return;
        }
        // Pace only if the round trip is longer than the time that the pacer's bucket holds.
        // Otherwise a whole window would fit in one burst.
        let long = congestion.rtt.min_rtt > Pacer::BUCKET_TIME;
        let spacing = if long {
            congestion.cubic.spacing(congestion.rtt.min_rtt)
        } else {
            0
        };
        let (pass, mut sent) = (TransmitPass { now, spacing }, false);
        loop {
            self.end_selective();
            let before = self.progress.next;
            let outcome = self.send_current(&pass, ops);
            sent |= self.progress.next != before;
            if self.attributes.transport != Transport::Rc {
                // UC and UD have no ACKs: a WQE completes once it has been sent (IBTA).
                self.progress.acked = self.progress.next;
            }
            match outcome {
                Ok(()) | Err(Stop::Wait) => {}
                Err(Stop::Fail(status)) => self.fail_current(status, Reason::BadMemory, ops),
                Err(Stop::Injected(status)) => self.fail_current(status, Reason::Injected, ops),
            }
            self.retire(ops);
            if outcome.is_err() && !self.send_omitted_ackreq(ops) {
                break;
            }
        }
        if sent && self.attributes.transport == Transport::Rc {
            self.recovery.timers.handle_sent(ops.now());
        }
    }

    /// Has the current WQE complete with `status`, once those before it have completed.
    #[cold]
    fn fail_current(&mut self, status: Status, reason: Reason, ops: &mut impl RequesterOps<W>) {
        count_failure(status, ops);
        if let Some((request, wqe)) = self.wqes.fail_current(status) {
            ops.explain(wqe, request, Some(status), reason);
        }
    }

    /// A message's last packet is sent without AckReq if another WQE is to follow. If that WQE will
    /// not be sent after all, this goes back to retransmit the packet with AckReq. Returns whether
    /// it has gone back.
    #[inline]
    fn send_omitted_ackreq(&mut self, ops: &impl RequesterOps<W>) -> bool {
        let blocked = |(entry, _): (Entry, &W)| {
            entry.failure.is_some()
                || ops.state() == State::SendDrain && !self.wqes.current_has_begun()
        };
        let Some(seq) = self
            .progress
            .ackreq_omitted_at
            .filter(|_| self.wqes.current().is_some_and(blocked))
        else {
            return false;
        };
        self.progress.ackreq_omitted_at = None;
        if seq >= self.progress.acked {
            self.progress.next = seq;
            self.wqes.seek(seq);
        }
        seq >= self.progress.acked
    }

    /// Returns whether the next WQE can be transmitted at once, so that one ACK can serve both.
    #[inline]
    fn next_wqe_can_follow(&mut self, ops: &mut impl RequesterOps<W>) -> bool {
        if self.cwnd_room() < 2
            || self.recovery.selective_end().is_some()
            || ops.state() != State::Rts
        {
            return false;
        }
        if self.wqes.following().is_none() {
            self.fetch_wqe(ops);
        }
        self.wqes.following().is_some_and(|(request, failed)| {
            let plain = matches!(request.operation, Operation::Send(_) | Operation::Write(..));
            plain && !failed && !request.fence
        })
    }

    #[inline]
    fn fetch_wqe(&mut self, ops: &mut impl RequesterOps<W>) -> Option<()> {
        let request = ops.next_send_wqe(self.wqes.free_wqe()?)?;
        // This WQE may be the consumer's reply to a message, whose ACK must leave first.
        if let Some(ack) = ops
            .take_ack()
            .and_then(|ack| ack.packet(self.attributes.peer))
        {
            let _ = ops.transmit_control(&ack);
        }
        let Attributes { transport, mtu, .. } = self.attributes;
        if !request.is_valid(transport, mtu) {
            return self.push_invalid(request, ops);
        }
        let packets = match request.operation {
            Operation::Local(_) => 0,
            Operation::Atomic(..) | Operation::Flush { .. } => 1,
            _ => mtu.packets(request.length),
        };
        self.wqes.push(request, packets, None);
        Some(())
    }

    #[cold]
    fn push_invalid(&mut self, request: Request, ops: &mut impl RequesterOps<W>) -> Option<()> {
        let (status, reason) = request.failure(self.attributes.transport, self.attributes.mtu);
        ops.explain(self.wqes.free_wqe()?, &request, Some(status), reason);
        self.wqes.push(request, 0, Some(status));
        Some(())
    }

    /// Transmits some of the current WQE. Success means that there may be more to do.
    #[inline]
    fn send_current(
        &mut self,
        pass: &TransmitPass,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<(), Stop> {
        let fresh = !self.wqes.current_has_begun();
        if !ops.state().sends() || fresh && ops.state() != State::Rts {
            return Err(Stop::Wait);
        }
        if self.wqes.current().is_none() {
            self.fetch_wqe(ops).ok_or(Stop::Wait)?;
        }
        let (entry, _) = self.wqes.current().ok_or(Stop::Wait)?;
        // A fenced WQE waits for all earlier READs and atomics (IBTA 10.8.3.3).
        if entry.failure.is_some() || fresh && entry.request.fence && self.rd_atomics.count() != 0 {
            return Err(Stop::Wait);
        }
        if fresh && !self.peer_sets_migreq && self.rd_atomics.conflicts_with(&entry.request) {
            return Err(Stop::Wait);
        }
        if ops.has_faults() && fresh && entry.packets != 0 {
            self.meet_injected_nak(entry.first, pass.now, ops)?;
        }
        match entry.request.operation {
            Operation::Local(local) if fresh => self.execute(&entry, local, ops)?,
            Operation::Local(_) => {}
            operation if operation.is_rd_atomic() => self.send_rd_atomic(&entry, pass, ops)?,
            _ => self.send_data(&entry, pass, ops)?,
        }
        if self.progress.next >= entry.end() {
            self.wqes.step(entry.end());
        }
        Ok(())
    }

    /// Acts as if the peer had answered the new request at `seq` with the NAK that is injected for
    /// it, if one is. The request is not sent then, so the peer never executes it.
    #[cold]
    fn meet_injected_nak(
        &mut self,
        seq: Seq,
        now: Time,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<(), Stop> {
        let pacer = &mut self.congestion.pacer;
        if !pacer.admits(now) {
            return Err(Stop::Wait);
        }
        match ops.injected_nak(seq) {
            Some(Syndrome::FatalNak(status)) => Err(Stop::Injected(status)),
            Some(Syndrome::RnrNak(_)) => {
                ops.count(Counter::ReceivedRnr);
                if !self.recovery.take_rnr_retry(self.attributes.rnr_retries) {
                    return Err(Stop::Injected(Status::RnrRetryExceeded));
                }
                // The peer's `min_rnr_timer` is not known, so our own stands in for it.
                pacer.delay_until(now.plus(time::rnr_wait(self.attributes.rnr_timer)));
                pacer.admits(now).then_some(()).ok_or(Stop::Wait)
            }
            _ => Ok(()),
        }
    }

    /// Returns the ops' part of the current WQE.
    #[inline]
    fn current_wqe(&self) -> Result<&W, Stop> {
        Ok(self.wqes.current().ok_or(Stop::Wait)?.1)
    }

    fn execute(
        &self,
        entry: &Entry,
        local: Local,
        ops: &mut impl RequesterOps<W>,
    ) -> Result<(), Stop> {
        // By our own rule, an invalidation waits for earlier READs and atomics even without a
        // fence: their responses may still have to be written through its key. FLUSHes are counted
        // with those. A fenced local operation waits for all earlier WQEs (IBTA 10.6.5.1).
        let reading = matches!(local, Local::Invalidate(_)) && self.rd_atomics.count() != 0;
        if reading || entry.request.fence && self.wqes.has_begun() {
            return Err(Stop::Wait);
        }
        ops.execute(self.current_wqe()?, &local)
            .map_err(|error| match (error, local) {
                (OpError::Again, _) => Stop::Wait,
                (OpError::BadAccess, Local::Bind(_) | Local::Invalidate(_)) => {
                    Stop::Fail(Status::MwBind)
                }
                // As in the C driver.
                (OpError::BadAccess, Local::Register(_)) => Stop::Fail(Status::LocalOperation),
            })
    }

    /// Returns how many more packets the congestion window has room for.
    #[inline]
    fn cwnd_room(&self) -> u32 {
        let in_flight = self.progress.next.since(self.progress.acked);
        // During RNR retries send one packet: a peer that still has no receive WQE drops the rest.
        let window = match self.recovery.is_in_rnr_retry() {
            true => 1,
            false => self.congestion.cubic.window(),
        };
        window.saturating_sub(in_flight)
    }

    #[inline]
    fn note_cwnd_limited(&mut self) {
        self.congestion.cwnd_limited_end = self.progress.next;
    }

    /// Moves past the `packets` PSNs that have just been transmitted.
    #[inline]
    fn advance(&mut self, packets: u32, ack_requested: bool, now: Time) {
        let progress = &mut self.progress;
        if ack_requested {
            (progress.ack_requested, progress.ackreq_omitted_at) = (progress.next, None);
            if progress.next == progress.first_unsent {
                self.congestion.rtt.start(progress.next, now);
            } else if self.recovery.timers.expiries() == 0 {
                self.congestion.rtt.start_retransmit(progress.next, now);
            }
        }
        progress.next = progress.next.plus(packets);
        progress.first_unsent = progress.first_unsent.max(progress.next);
        self.wqes.begin_current();
    }
}
