// SPDX-License-Identifier: GPL-2.0

//! The driver's rules for holding doorbells back, against a model of a process and its sender.

#[path = "../../../drivers/infiniband/sw/rxe/queue/coalescer.rs"]
mod coalescer;

use coalescer::*;
use roce::time::{
    Time,
    MICROSECOND,
    SECOND, //
};

/// What a run of the sender takes, and what each request adds to that.
const RUN: u64 = 20 * MICROSECOND;
const REQUEST: u64 = 2 * MICROSECOND;
/// What a process in a hurry takes between two posts.
const HURRY: u64 = MICROSECOND;
const PAUSE: u64 = 200 * MICROSECOND;
/// What the manual allows the timer.
const LINGER: u64 = 20 * MICROSECOND;

struct Process {
    coalescer: Coalescer,
    now: Time,
    poster: Poster,
    timer: Option<Time>,
    /// What the next posts look like, and what a run takes.
    unfetched: Unfetched,
    run: u64,
    /// When each request that waits was posted.
    waiting: Vec<Time>,
    /// The size of each batch, the longest that a request has waited, and when the last one left.
    batches: Vec<usize>,
    longest_hold: u64,
    sent: Time,
}

impl Process {
    fn new() -> Self {
        Self {
            coalescer: Coalescer::default(),
            now: Time(SECOND),
            poster: Poster::default(),
            timer: None,
            unfetched: Unfetched {
                capacity: 1023,
                length: 64,
                ..Unfetched::default()
            },
            run: RUN,
            waiting: Vec::new(),
            batches: Vec::new(),
            longest_hold: 0,
            sent: Time(0),
        }
    }

    /// One whose next burst is held from its second post on.
    fn after_a_long_burst() -> Self {
        let mut process = Self::new();
        process.burst(100);
        process.batches.clear();
        process
    }

    fn send(&mut self) {
        if let Some(&oldest) = self.waiting.first() {
            self.longest_hold = self.longest_hold.max(self.now.since(oldest));
            self.batches.push(self.waiting.len());
            self.now = (self.now).plus(self.run + REQUEST * self.waiting.len() as u64);
            self.sent = self.now;
            self.waiting.clear();
        }
    }

    fn pass(&mut self, duration: u64) {
        let end = self.now.plus(duration);
        if let Some(due) = self.timer.take_if(|due| *due <= end) {
            self.now = self.now.max(due);
            self.send();
        }
        self.now = self.now.max(end);
    }

    /// Returns whether the doorbell was held.
    fn post(&mut self, gap: u64, waited: bool) -> bool {
        self.pass(gap);
        self.waiting.push(self.now);
        self.unfetched.waiting = self.waiting.len() as u32;
        match self
            .coalescer
            .handle_doorbell(self.now, self.poster, &self.unfetched, waited)
        {
            Decision::Send => {
                self.timer = None;
                self.send();
                self.coalescer
                    .handle_sent(self.now, self.poster, &self.unfetched);
                return false;
            }
            Decision::Hold => {}
            Decision::HoldFor(wait) => self.timer = Some(self.now.plus(wait)),
        }
        let left = self.timer.expect("no timer runs").since(self.now);
        assert!((GAP..=LINGER.max(self.run)).contains(&left));
        true
    }

    /// Posts with that `gap`, pauses, and returns how long it took until all had left.
    fn paced(&mut self, posts: u32, gap: u64) -> u64 {
        let start = self.now;
        for _ in 0..posts {
            self.post(gap, false);
        }
        self.pass(PAUSE);
        assert!(self.waiting.is_empty());
        self.sent.since(start)
    }

    fn burst(&mut self, posts: u32) -> u64 {
        self.paced(posts, HURRY)
    }

    /// Returns how many posts of a burst are sent before one is held.
    fn lead(&mut self) -> u32 {
        (0..).find(|_| self.post(HURRY, false)).unwrap()
    }
}

#[test]
fn a_lone_post_is_never_held() {
    for posts in 1..300 {
        for (gap, waited) in [(GAP, false), (PAUSE, false), (0, true)] {
            let mut process = Process::after_a_long_burst();
            for _ in 0..posts {
                process.post(HURRY, false);
            }
            assert!((0..50).all(|_| !process.post(gap, waited)), "after {posts}");
        }
    }
}

#[test]
fn no_burst_is_slower_than_one_by_one_by_more_than_the_linger() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut process = Process::new();
    for _ in 0..20_000 {
        let longest = [4, 20, 300][rng.usize(..3)];
        let (posts, gap) = (rng.u32(1..longest), rng.u64(..3 * GAP / 2));
        process.unfetched.signaled = rng.bool();
        let one_by_one = u64::from(posts) * (gap + RUN + REQUEST);
        assert!(process.paced(posts, gap) <= one_by_one + LINGER);
    }
    assert!(process.longest_hold > MAX_AGE, "the limit was never tried");
    assert!(process.longest_hold <= MAX_AGE + LINGER);
}

#[test]
fn a_long_burst_leaves_in_one_batch_after_its_lead() {
    let mut process = Process::new();
    process.burst(USUAL_LEAD + LONG_BURST_POSTS);
    process.burst(100);
    let mut expected = vec![1; USUAL_LEAD as usize];
    expected.extend([LONG_BURST_POSTS as usize, 1, 99]);
    assert_eq!(process.batches, expected);
}

#[test]
fn a_shorter_burst_restores_the_usual_lead() {
    for posts in 2..=LONG_BURST_POSTS {
        let mut process = Process::after_a_long_burst();
        process.burst(posts);
        assert_eq!(process.lead(), USUAL_LEAD, "after {posts}");
    }
}

#[test]
fn a_long_burst_is_forgotten_however_many_lone_posts_follow() {
    for (pauses, lead) in [(1, 1), (LEAD_LIFETIME / PAUSE, USUAL_LEAD)] {
        let mut process = Process::after_a_long_burst();
        for _ in 0..pauses {
            process.burst(1);
        }
        assert_eq!(process.lead(), lead);
    }
}

#[test]
fn a_process_that_waits_unseen_for_each_request_is_hardly_ever_held() {
    let (mut process, mut held) = (Process::new(), 0);
    for _ in 0..20 * MAX_LEAD {
        if process.post(HURRY, false) {
            held += 1;
            process.pass(LINGER);
        }
    }
    assert!((20..30).contains(&held), "{held}");
}

#[test]
fn a_lead_that_has_grown_shrinks_again() {
    let mut process = Process::new();
    for doublings in 0..7 {
        process.burst((USUAL_LEAD << doublings) + 1);
    }
    for _ in 0..7 {
        process.burst(100);
    }
    assert_eq!(process.lead(), 1);
}

#[test]
fn a_process_that_is_slower_than_its_doorbells_is_not_held() {
    let mut process = Process::new();
    process.run = MICROSECOND;
    process.paced(100, process.run + REQUEST);
    assert_eq!(process.batches, [1; 100]);
}

#[test]
fn a_slow_cpu_is_allowed_longer_gaps() {
    for (run, length, gap, held) in [
        (10 * RUN, SHORT_REQUEST_BYTES, 3 * RUN, true),
        (10 * RUN, SHORT_REQUEST_BYTES, 4 * RUN, false),
        (10 * RUN, SHORT_REQUEST_BYTES + 1, GAP, false),
        (SECOND, SHORT_REQUEST_BYTES, MAX_GAP, false),
    ] {
        let mut process = Process::new();
        (process.run, process.unfetched.length) = (run, length);
        assert_eq!((0..100).any(|_| process.post(gap, false)), held);
    }
}

#[test]
fn one_slow_doorbell_does_not_make_a_slow_cpu() {
    let mut process = Process::after_a_long_burst();
    process.run = 20 * RUN;
    process.post(HURRY, false);
    assert!(!process.post(GAP, false));
}

#[test]
fn only_the_posters_own_preemption_is_no_pause() {
    for (thread, own, held) in [(0, GAP, true), (0, 2 * GAP, false), (1, HURRY, false)] {
        let mut process = Process::after_a_long_burst();
        process.post(HURRY, false);
        process.poster = Poster {
            thread,
            run_delay: PAUSE,
        };
        assert_eq!(process.post(PAUSE + own, false), held);
    }
}

#[test]
fn a_rare_request_for_a_completion_is_sent_at_once() {
    for (silent, held) in [(UNSIGNALED_SERIES - 1, true), (UNSIGNALED_SERIES, false)] {
        let mut process = Process::after_a_long_burst();
        process.unfetched.signaled = true;
        process.post(HURRY, false);
        process.unfetched.signaled = false;
        for _ in 0..silent {
            process.post(HURRY, false);
        }
        process.unfetched.signaled = true;
        assert_eq!(process.post(HURRY, false), held);
    }
}

#[test]
fn what_is_held_is_limited() {
    for (capacity, length, largest) in [
        (1023, 64, MAX_REQUESTS),
        (31, 64, 15),
        (1, 64, 1),
        (1023, MAX_BYTES / 4, 5),
        (1023, u32::MAX, 1),
    ] {
        let mut process = Process::new();
        (process.unfetched.capacity, process.unfetched.length) = (capacity, length);
        process.burst(1000);
        assert_eq!(process.batches.iter().max(), Some(&(largest as usize)));
    }
}

#[test]
fn several_requests_in_one_call_are_not_held() {
    let mut process = Process::after_a_long_burst();
    process.lead();
    process.waiting.push(process.now);
    assert!(!process.post(HURRY, false));
}

#[test]
fn holding_goes_on_after_an_ack_has_run_the_sender() {
    let mut process = Process::after_a_long_burst();
    process.lead();
    process.waiting.clear();
    assert!((1..MAX_REQUESTS).all(|_| process.post(HURRY, false)));
}
