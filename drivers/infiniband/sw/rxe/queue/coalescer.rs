// SPDX-License-Identifier: GPL-2.0

//! Doorbell coalescing: holding doorbells back, so that the requests of a burst leave in batches.
//!
//! The provider rings the doorbell for every post, and a packet that leaves alone costs several
//! times as much as one in a batch. A *burst* is a series of posts with no pause between them, and
//! no sign that the process has waited for anything. Its first posts, the *lead*, are sent at
//! once, and so a lone post always is. A timer sends the others at most 20 µs after the last of
//! them. Where a doorbell takes over 30 µs, that delay is two thirds of a doorbell's time.
//!
//! This file needs nothing of the kernel. Its tests are in `tools/sim/tests/coalescer.rs`.

use roce::time::{
    Time,
    MICROSECOND,
    MILLISECOND, //
};

/// A pause between two posts ends the burst. With `cost` as the time that one doorbell takes, the
/// pause is `max(min(cost, GAP), cost / 3)`, up to [`MAX_GAP`].
///
/// A process that needs `cost` from one post to the next has little to gain from batches. On a slow
/// CPU a third of `cost` is still enough to get from one post to the next.
pub(crate) const GAP: u64 = 10 * MICROSECOND;
/// A pause this long ends the burst on any CPU.
pub(crate) const MAX_GAP: u64 = 100 * MICROSECOND;
/// The time that a doorbell takes is measured on requests up to this length. With longer ones, it
/// is mostly the time for the payload.
pub(crate) const SHORT_REQUEST_BYTES: u32 = 256;
/// A doorbell sends what has been held for this long, as the link may be idle meanwhile.
pub(crate) const MAX_AGE: u64 = 400 * MICROSECOND;
/// The most requests that are held. The requester has no more than this outstanding anyway.
pub(crate) const MAX_REQUESTS: u32 = 128;
/// What is held must fit a doorbell's budget even in the smallest packets, so that none of it waits
/// for an engine.
pub(crate) const MAX_BYTES: u32 = 512 << 10;

/// How many posts of a burst are sent at once. If only one more follows, the wait for the timer
/// then adds about a tenth to the burst's time.
pub(crate) const USUAL_LEAD: u32 = 8;
/// A process that polls memory for the effect of each request, as a ping-pong of WRITEs does, can
/// look like an endless burst, and is stalled when a post is held. Each such stall doubles its lead
/// up to this, which makes the stalls too rare to show in a 99th percentile.
pub(crate) const MAX_LEAD: u32 = 1024;
/// A burst in which at least this many posts were held has saved far more than one wait for the
/// timer costs. So the next is held from its second post on.
pub(crate) const LONG_BURST_POSTS: u32 = 16;
/// After this long the lead returns to the usual one. Next to such a pause, sending the usual
/// lead without batches costs little.
pub(crate) const LEAD_LIFETIME: u64 = MILLISECOND;
/// A signaled request after so many unsignaled ones is sent at once: its poster is going to wait
/// for that completion.
pub(crate) const UNSIGNALED_SERIES: u32 = 8;

/// What a process has posted and the requester has yet to fetch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unfetched {
    /// How many WQEs that is, and how many the send queue can hold.
    pub(crate) waiting: u32,
    pub(crate) capacity: u32,
    /// Whether the newest request asks for a completion, and its length.
    pub(crate) signaled: bool,
    pub(crate) length: u32,
}

/// The thread that rings a doorbell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Poster {
    pub(crate) thread: i32,
    /// The total time that it has spent waiting for a CPU: the scheduler's `run_delay`.
    pub(crate) run_delay: u64,
}

/// What to do about a doorbell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    /// Stop the timer, run the requester, and then call [`Coalescer::handle_sent`].
    Send,
    /// Leave it to the timer, which is running.
    Hold,
    /// Leave it to the timer, and set that to go off after this long.
    HoldFor(u64),
}

/// The requests that are being held back.
#[derive(Default)]
struct Held {
    since: Time,
    requests: u32,
    bytes: u32,
}

pub(crate) struct Coalescer {
    /// The shortest gap that ends a burst.
    gap: u64,
    /// What the last doorbell took that sent one short request.
    cost: u64,
    /// When the last doorbell ended, and who rang it.
    last: Time,
    poster: Poster,
    /// The posts in this burst, and how many of those are sent at once.
    posts: u32,
    lead: u32,
    /// When the lead returns to the usual one.
    lead_until: Time,
    /// The posts since the last that asked for a completion.
    unsignaled: u32,
    held: Held,
    /// When the timer goes off, or a time in the past.
    due: Time,
}

impl Default for Coalescer {
    fn default() -> Self {
        Self {
            gap: GAP,
            cost: GAP,
            last: Time(0),
            poster: Poster::default(),
            posts: 0,
            lead: USUAL_LEAD,
            lead_until: Time(0),
            unsignaled: 0,
            held: Held::default(),
            due: Time(0),
        }
    }
}

impl Coalescer {
    /// Decides about a doorbell. `waited` tells whether the process may have waited for something
    /// since the last.
    #[inline]
    pub(crate) fn handle_doorbell(
        &mut self,
        now: Time,
        poster: Poster,
        unfetched: &Unfetched,
        waited: bool,
    ) -> Decision {
        // A receiver on this CPU may preempt the poster after each packet. That is not the poster's
        // pause, and batches save the most there.
        let earlier = core::mem::replace(&mut self.poster, poster);
        let preempted = match poster.run_delay.saturating_sub(earlier.run_delay) {
            // The delay leaves out the two context switches, which take less than a gap.
            delay @ 1.. if poster.thread == earlier.thread => delay.saturating_add(self.gap),
            _ => 0,
        };
        if waited || now.since(self.last.plus(preempted)) >= self.gap {
            self.end_burst(now);
        }
        (self.posts, self.last) = (self.posts.saturating_add(1), now);
        let awaited = unfetched.signaled && self.unsignaled >= UNSIGNALED_SERIES;
        self.unsignaled = match unfetched.signaled {
            true => 0,
            false => self.unsignaled.saturating_add(1),
        };
        if self.posts <= self.lead || awaited || !self.add(now, unfetched) {
            (self.held, self.due) = (Held::default(), Time(0));
            return Decision::Send;
        }
        // The timer must outlast a gap. Setting it twice as far saves moving it for each post.
        let ahead = self.gap.max(GAP);
        if self.due.since(now) >= ahead {
            return Decision::Hold;
        }
        self.due = now.plus(ahead).plus(ahead);
        Decision::HoldFor(self.due.since(now))
    }

    /// Notes the end of a doorbell that was not held back.
    #[inline]
    pub(crate) fn handle_sent(&mut self, now: Time, poster: Poster, unfetched: &Unfetched) {
        if unfetched.waiting == 1 && unfetched.length <= SHORT_REQUEST_BYTES {
            // Take the lower of the last two samples, since an interrupt may have inflated one.
            let took = now.since(self.last);
            let cost = core::mem::replace(&mut self.cost, took).min(took);
            self.gap = cost.min(GAP).max(cost / 3).min(MAX_GAP);
        }
        (self.last, self.poster) = (now, poster);
    }

    /// Adds the newest request to those that are held, and returns whether they may go on waiting.
    #[inline]
    fn add(&mut self, now: Time, unfetched: &Unfetched) -> bool {
        let held = &mut self.held;
        // An arriving ACK runs the requester too, which takes all that is there.
        if unfetched.waiting == 1 {
            *held = Held {
                since: now,
                ..Held::default()
            };
        }
        held.requests = held.requests.saturating_add(1);
        held.bytes = held.bytes.saturating_add(unfetched.length);
        // If more WQEs are waiting than were held, they were posted in one call or wait for the
        // congestion window. They leave in batches anyway then.
        unfetched.waiting == held.requests
            // The process needs room to post while these are under way.
            && held.requests < MAX_REQUESTS.min(unfetched.capacity / 2)
            && held.bytes <= MAX_BYTES
            && now.since(held.since) < MAX_AGE
    }

    /// Chooses the lead of the next burst by how this one went.
    #[inline]
    fn end_burst(&mut self, now: Time) {
        let posts = core::mem::take(&mut self.posts);
        // A lone post says nothing about bursts.
        if posts > 1 {
            self.lead = match posts.saturating_sub(self.lead) {
                LONG_BURST_POSTS.. => 1,
                1 => self.lead.saturating_mul(2).clamp(USUAL_LEAD, MAX_LEAD),
                0 => (self.lead / 2).max(USUAL_LEAD),
                _ => USUAL_LEAD,
            };
            self.lead_until = self.last.plus(LEAD_LIFETIME);
        }
        if now >= self.lead_until {
            self.lead = USUAL_LEAD;
        }
    }
}
