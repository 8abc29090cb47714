// SPDX-License-Identifier: GPL-2.0

//! One rule: whom it covers, and whether it strikes this time. Any context, unless noted.

use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use rdma_kernel::{
    process::{
        Pid,
        Process, //
    },
    refusal::Refusal,
    require,
    time, //
};
use roce::{
    qp::Qpn,
    time::Time, //
};

use super::fault::{
    Fault,
    Kind,
    When,
    WHOLE, //
};

/// The objects of a device that a rule is for.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Target {
    Device,
    /// Those that this process has created, or will.
    Process(Pid),
    /// The QP with this number and this serial number. Only the latter is never reused.
    Qp(Qpn, u64),
}

/// An object that a rule may cover.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    /// The ID of its device.
    pub(crate) device: u64,
    /// `None` for a kernel consumer's.
    pub(crate) owner: Option<&'a Process>,
    /// For a QP, its number and its serial number.
    pub(crate) qp: Option<(Qpn, u64)>,
}

/// A position in one of a rule's sequences of random decisions.
///
/// Each half of each QP has its own for each direction. So the same seed strikes the same packets,
/// however those of different QPs and halves are interleaved.
#[derive(Clone, Copy)]
pub(crate) struct Stream(u64);

impl Stream {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

    /// Returns the next number of the generator SplitMix64 (Steele, Lea and Flood, 2014). The
    /// kernel's own generators cannot be seeded, or lack a way to split a sequence.
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(Self::STEP);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns an unrelated stream for each `index`.
    fn split(self, index: u64) -> Self {
        Self(Self(self.0.wrapping_add(index.wrapping_mul(Self::STEP))).next())
    }
}

pub(crate) struct Rule {
    /// The ID of its device.
    pub(crate) device: u64,
    pub(crate) target: Target,
    /// The process that has added it, if that lacked `CAP_NET_ADMIN`.
    pub(crate) author: Option<Process>,
    pub(crate) fault: Fault,
    pub(crate) kind: Kind,
    pub(crate) when: When,
    pub(crate) seed: u64,
    /// What its streams are split from, and how many have been.
    root: Stream,
    streams: Atomic<u64>,
    /// How often it could have struck, and how often it has.
    occasions: Atomic<u64>,
    hits: Atomic<u64>,
    /// When its outage began, or zero.
    began: Atomic<u64>,
    /// Whether it will have no more effect.
    over: Atomic<bool>,
}

impl Rule {
    /// `index` tells apart the rules that are added together, with one `seed`.
    pub(crate) fn new(
        device: u64,
        target: Target,
        author: Option<Process>,
        fault: Fault,
        (seed, index): (u64, u64),
    ) -> Result<Self, Refusal> {
        let (kind, when) = fault.check()?;
        require!(
            !kind.is_outage() || target == Target::Device,
            EINVAL,
            "fault",
            "it strikes a whole device, and so cannot be for one process or QP",
        );
        require!(
            kind != Kind::NoMemory || !matches!(target, Target::Qp(..)),
            EINVAL,
            "fault",
            "it strikes new objects, and so cannot be for one QP",
        );
        Ok(Self {
            device,
            target,
            author,
            fault,
            kind,
            when,
            seed,
            root: Stream(seed).split(index),
            streams: Atomic::new(0),
            occasions: Atomic::new(0),
            hits: Atomic::new(0),
            began: Atomic::new(0),
            over: Atomic::new(false),
        })
    }

    /// Returns whether its author may affect an object of `owner`.
    pub(crate) fn may_touch(&self, owner: Option<&Process>) -> bool {
        let author = self.author.as_ref();
        author.is_none_or(|author| owner.is_some_and(|owner| owner.is(author)))
    }

    pub(crate) fn covers(&self, candidate: Candidate<'_>) -> bool {
        let named = match &self.target {
            // QP 1 carries the messages of rdma_cm for everyone, whose timeouts take seconds.
            Target::Device => {
                self.kind.is_outage() || candidate.qp.is_none_or(|(qpn, _)| qpn != Qpn::GSI)
            }
            Target::Process(pid) => candidate.owner.is_some_and(|owner| owner.pid == *pid),
            Target::Qp(qpn, serial) => candidate.qp == Some((*qpn, *serial)),
        };
        named && candidate.device == self.device && self.may_touch(candidate.owner)
    }

    /// Returns whether any of `bits` is in [`Fault::which`].
    pub(crate) fn selects(&self, bits: u32) -> bool {
        self.fault.which & bits != 0
    }

    /// Returns a stream that it has not returned before.
    pub(crate) fn new_stream(&self) -> Stream {
        self.root.split(self.streams.fetch_add(1, Relaxed))
    }

    /// Counts an occasion, and returns whether the fault strikes at it.
    pub(crate) fn strikes(&self, stream: &mut Stream) -> bool {
        const DRAWS: u64 = WHOLE as u64;

        let count = self.occasions.fetch_add(1, Relaxed).wrapping_add(1);
        let strikes = match self.when {
            When::AtOnce => count == 1,
            When::Share => stream.next() % DRAWS < self.fault.amount.into(),
            When::Nth => count == u64::from(self.fault.amount),
        };
        if strikes {
            self.hits.add(1, Relaxed);
            if self.kind.is_outage() {
                self.began.store(time::now(), Relaxed);
            } else if self.when != When::Share {
                self.end();
            }
        }
        strikes
    }

    /// Returns how often it could have struck, and how often it has.
    pub(crate) fn counts(&self) -> (u64, u64) {
        (self.occasions.load(Relaxed), self.hits.load(Relaxed))
    }

    /// Returns whether its outage has begun, and has not been ended.
    pub(crate) fn is_lasting(&self) -> bool {
        self.began.load(Relaxed) != 0 && !self.is_over()
    }

    /// Returns when its outage is to be ended, if that lasts and has a time.
    pub(crate) fn deadline(&self) -> Option<Time> {
        let timed = self.is_lasting() && self.fault.time != 0;
        timed.then(|| Time(self.began.load(Relaxed)).plus(self.fault.time))
    }

    pub(crate) fn is_over(&self) -> bool {
        self.over.load(Relaxed)
    }

    pub(crate) fn end(&self) {
        self.over.store(true, Relaxed);
    }
}
