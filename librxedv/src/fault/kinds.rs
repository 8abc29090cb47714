// SPDX-License-Identifier: GPL-2.0

//! The name of each fault, the values that it takes, and their defaults.

use std::time::Duration;

use super::WHOLE;
use crate::sys;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Now,
    /// In millionths.
    Share(u32),
    Nth(u32),
}

/// What the time of a fault means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Time {
    None,
    /// How long something is held back, with the default if there is one.
    Hold(Option<Duration>),
    /// How long the fault lasts. By default, that is until it is cleared.
    Lasts,
}

/// Names for a bit of `rxedv_fault.which`.
type Choice = (&'static [&'static str], u32);

const DIRECTIONS: &[Choice] = &[
    (&["sent", "out", "tx", "both"], sys::RXEDV_WHICH_SENT),
    (&["received", "in", "rx", "both"], sys::RXEDV_WHICH_RECEIVED),
];
const OBJECTS: &[Choice] = &[
    (&["pd"], sys::RXEDV_OBJECT_PD),
    (&["ah"], sys::RXEDV_OBJECT_AH),
    (&["cq"], sys::RXEDV_OBJECT_CQ),
    (&["srq"], sys::RXEDV_OBJECT_SRQ),
    (&["qp"], sys::RXEDV_OBJECT_QP),
    (&["mr"], sys::RXEDV_OBJECT_MR),
    (&["mw"], sys::RXEDV_OBJECT_MW),
];

pub(super) struct Kind {
    /// The first is the one that is shown.
    pub(super) names: &'static [&'static str],
    pub(super) number: u32,
    pub(super) examples: &'static str,
    pub(super) allows: fn(Occasion) -> bool,
    pub(super) default_when: Option<Occasion>,
    pub(super) time: Time,
    pub(super) choices: &'static [Choice],
    pub(super) default_which: u32,
}

impl Kind {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.names.contains(&name))
    }

    /// Returns the bits of `which` that `word` stands for.
    pub(super) fn selection(&self, word: &str) -> Option<u32> {
        let chosen = self
            .choices
            .iter()
            .filter(|(names, _)| names.contains(&word));
        chosen.map(|(_, bit)| *bit).reduce(|all, bit| all | bit)
    }
}

/// Strikes the next of its occasions, unless it is told another or a share.
const fn next(names: &'static [&'static str], number: u32, examples: &'static str) -> Kind {
    Kind {
        names,
        number,
        examples,
        allows: |when| when != Occasion::Now,
        default_when: Some(Occasion::Nth(1)),
        time: Time::None,
        choices: &[],
        default_which: 0,
    }
}

const fn of_packets(names: &'static [&'static str], number: u32, examples: &'static str) -> Kind {
    Kind {
        default_when: None,
        choices: DIRECTIONS,
        default_which: sys::RXEDV_WHICH_SENT,
        ..next(names, number, examples)
    }
}

const fn of_requests(names: &'static [&'static str], number: u32, examples: &'static str) -> Kind {
    Kind {
        choices: DIRECTIONS,
        default_which: sys::RXEDV_WHICH_SENT | sys::RXEDV_WHICH_RECEIVED,
        ..next(names, number, examples)
    }
}

const fn outage(names: &'static [&'static str], number: u32, examples: &'static str) -> Kind {
    Kind {
        allows: |when| !matches!(when, Occasion::Share(_)),
        default_when: Some(Occasion::Now),
        time: Time::Lasts,
        ..next(names, number, examples)
    }
}

pub(super) const KINDS: &[Kind] = &[
    of_packets(
        &["drop", "loss"],
        sys::RXEDV_FAULT_DROP,
        "drop=1% or drop=3rd",
    ),
    of_packets(
        &["duplicate", "dup"],
        sys::RXEDV_FAULT_DUPLICATE,
        "duplicate=1% or duplicate=3rd",
    ),
    of_packets(
        &["corrupt"],
        sys::RXEDV_FAULT_CORRUPT,
        "corrupt=1% or corrupt=3rd",
    ),
    Kind {
        // Long enough for a program to post its next request, and short next to an ACK timeout.
        time: Time::Hold(Some(Duration::from_millis(10))),
        ..of_packets(
            &["reorder"],
            sys::RXEDV_FAULT_REORDER,
            "reorder=1% or reorder=3rd",
        )
    },
    Kind {
        default_when: Some(Occasion::Share(WHOLE)),
        time: Time::Hold(None),
        ..of_packets(
            &["delay"],
            sys::RXEDV_FAULT_DELAY,
            "delay=5ms or delay=5ms,1%",
        )
    },
    of_requests(
        &["rnr", "rnr-nak"],
        sys::RXEDV_FAULT_RNR,
        "rnr, rnr=3rd or rnr=1%",
    ),
    of_requests(
        &["remote-access", "remote-access-error"],
        sys::RXEDV_FAULT_REMOTE_ACCESS,
        "remote-access or remote-access=3rd",
    ),
    of_requests(
        &["invalid-request"],
        sys::RXEDV_FAULT_INVALID_REQUEST,
        "invalid-request or invalid-request=3rd",
    ),
    of_requests(
        &["remote-operation", "remote-operation-error"],
        sys::RXEDV_FAULT_REMOTE_OPERATION,
        "remote-operation or remote-operation=3rd",
    ),
    Kind {
        allows: |_| true,
        default_when: Some(Occasion::Now),
        ..next(
            &["qp-fatal"],
            sys::RXEDV_FAULT_QP_FATAL,
            "qp-fatal or qp-fatal=3rd",
        )
    },
    next(
        &["cq-overrun", "cq-overflow"],
        sys::RXEDV_FAULT_CQ_OVERRUN,
        "cq-overrun or cq-overrun=3rd",
    ),
    outage(
        &["port-down"],
        sys::RXEDV_FAULT_PORT_DOWN,
        "port-down=2s or port-down=2s,3rd",
    ),
    outage(
        &["device-fatal"],
        sys::RXEDV_FAULT_DEVICE_FATAL,
        "device-fatal or device-fatal=3rd",
    ),
    Kind {
        choices: OBJECTS,
        default_which: sys::RXEDV_OBJECT_ALL,
        ..next(
            &["enomem"],
            sys::RXEDV_FAULT_NO_MEMORY,
            "enomem=3rd or enomem=2nd,mr",
        )
    },
    Kind {
        allows: |when| when == Occasion::Share(WHOLE),
        default_when: Some(Occasion::Share(WHOLE)),
        // A thousand times a NIC's, so that a program which does not wait surely gets there first.
        time: Time::Hold(Some(Duration::from_millis(1))),
        ..next(
            &["late-fetch"],
            sys::RXEDV_FAULT_LATE_FETCH,
            "late-fetch or late-fetch=5ms",
        )
    },
];
