// SPDX-License-Identifier: GPL-2.0

//! A fault as userspace describes it, `struct rxedv_fault`, and the check of its values.

use kernel::prelude::*;
use rdma_kernel::{
    compat::EOPNOTSUPP,
    refusal::Refusal,
    refuse,
    require, //
};
use roce::time::SECOND;
use zerocopy_derive::Immutable;

/// The share of all, in the unit of [`Fault::amount`].
pub(super) const WHOLE: u32 = 1_000_000;
/// The longest that a packet or a WQE is held back. It outlasts any usual ACK timeout.
const MAX_HOLD: u64 = 10 * SECOND;

macro_rules! kinds {
    ($($variant:ident = $value:literal,)*) => {
        /// `enum rxedv_fault_kind`, which describes them.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind { $($variant = $value,)* }

        impl Kind {
            fn parse(value: u32) -> Option<Self> {
                match value {
                    $($value => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    Drop = 1,
    Duplicate = 2,
    Corrupt = 3,
    Reorder = 4,
    Delay = 5,
    Rnr = 6,
    RemoteAccess = 7,
    InvalidRequest = 8,
    RemoteOperation = 9,
    QpFatal = 10,
    CqOverrun = 11,
    PortDown = 12,
    DeviceFatal = 13,
    NoMemory = 14,
    LateFetch = 15,
}

impl Kind {
    pub(crate) fn is_of_packets(self) -> bool {
        matches!(
            self,
            Self::Drop | Self::Duplicate | Self::Corrupt | Self::Reorder | Self::Delay
        )
    }

    pub(crate) fn is_of_requests(self) -> bool {
        matches!(
            self,
            Self::Rnr | Self::RemoteAccess | Self::InvalidRequest | Self::RemoteOperation
        )
    }

    /// Returns whether it stops a whole device, and lasts for some time.
    pub(crate) fn is_outage(self) -> bool {
        matches!(self, Self::PortDown | Self::DeviceFatal)
    }
}

/// `enum rxedv_when`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    AtOnce = 0,
    Share = 1,
    Nth = 2,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Fault {
    pub(crate) kind: u32,
    /// For packets and requests, [`Self::SENT`] and [`Self::RECEIVED`]. For [`Kind::NoMemory`], a
    /// bit for each kind of object.
    pub(crate) which: u32,
    pub(crate) when: u32,
    /// A share in millionths, or the N of [`When::Nth`].
    pub(crate) amount: u32,
    /// In nanoseconds.
    pub(crate) time: u64,
}

impl Fault {
    pub(crate) const SENT: u32 = 1;
    pub(crate) const RECEIVED: u32 = 2;
    pub(crate) const ALL_OBJECTS: u32 = 0x7f;

    /// Returns its kind and its occasion, if all its values suit those.
    pub(super) fn check(&self) -> Result<(Kind, When), Refusal> {
        let Self {
            kind,
            which,
            amount,
            time,
            ..
        } = *self;
        let unknown = || refuse!(EOPNOTSUPP, "fault", "this driver has no fault {kind}", kind);
        let kind = Kind::parse(kind).ok_or_else(unknown)?;
        let when = match (self.when, kind) {
            (0, Kind::QpFatal | Kind::PortDown | Kind::DeviceFatal) if amount == 0 => When::AtOnce,
            (1, Kind::LateFetch) if amount == WHOLE => When::Share,
            (1, _) if amount <= WHOLE && !kind.is_outage() && kind != Kind::LateFetch => {
                When::Share
            }
            (2, _) if amount != 0 && kind != Kind::LateFetch => When::Nth,
            (when, _) => {
                return Err(refuse!(
                    EINVAL,
                    "fault",
                    "the occasion {when} with the amount {amount} does not suit it",
                    when,
                    amount,
                ))
            }
        };
        let choices = match kind {
            Kind::NoMemory => Self::ALL_OBJECTS,
            _ if kind.is_of_packets() || kind.is_of_requests() => Self::SENT | Self::RECEIVED,
            _ => 0,
        };
        require!(
            which & !choices == 0 && (which == 0) == (choices == 0),
            EINVAL,
            "fault",
            "the selection {which:#x} does not suit it",
            which,
        );
        let times = match kind {
            Kind::Reorder | Kind::Delay | Kind::LateFetch => 1..=MAX_HOLD,
            Kind::PortDown | Kind::DeviceFatal => 0..=u64::MAX,
            _ => 0..=0,
        };
        require!(
            times.contains(&time),
            EINVAL,
            "fault",
            "the time of {time} ns does not suit it",
            time,
        );
        Ok((kind, when))
    }
}
