// SPDX-License-Identifier: GPL-2.0

//! A QP's affinity: the CPU of its engine, and the NUMA node of its rings. Process context.
//!
//! Userspace sets its preferences on a PD through the direct verbs, which call this *placement*
//! (`Documentation/direct-verbs.rst`).

use kernel::{
    cpu::CpuId,
    prelude::*, //
};
use rdma_kernel::{
    compat::EOPNOTSUPP,
    cpu::{
        self,
        Node, //
    },
    refusal::Refusal,
    refuse, require,
};
use zerocopy_derive::Immutable;

/// A set of engines, by the numbers of their CPUs: `struct rxedv_engines`.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct EngineMask([u64; 16]);

impl EngineMask {
    const BITS: u32 = 1024;

    /// Returns the engines of the CPUs that are online.
    pub(crate) fn online() -> Self {
        let mut mask = Self::default();
        for cpu in (0..Self::BITS).map_while(CpuId::from_u32) {
            if let Some(word) = mask.0.get_mut(cpu.as_u32() as usize / 64) {
                *word |= u64::from(cpu::is_online(cpu)).wrapping_shl(cpu.as_u32());
            }
        }
        mask
    }

    fn has(&self, number: u32) -> bool {
        let word = self.0.get(number as usize / 64);
        word.is_some_and(|word| word.wrapping_shr(number) & 1 != 0)
    }

    fn is_within(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(other.0)
            .all(|(own, other)| own & !other == 0)
    }

    /// Returns its first online engine from `start` on, wrapping around at the end.
    fn next_online(&self, start: u32) -> Option<CpuId> {
        let numbers = Iterator::chain(start..Self::BITS, 0..start);
        let mut cpus = numbers
            .filter(|number| self.has(*number))
            .filter_map(CpuId::from_u32);
        cpus.find(|cpu| cpu::is_online(*cpu))
    }
}

/// What is wanted for a queue, or what it has got: `enum rxedv_placement_flags`, by its names.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flags(u32);

impl Flags {
    /// The ring is on the node of the QP's engine.
    pub(crate) const ENABLE: Self = Self(1);
    /// The doorbell's system call sends the requests itself, instead of an engine.
    pub(crate) const EXPRESS: Self = Self(1 << 1);
    /// Creating the QP fails if another of the flags cannot be honoured.
    pub(crate) const REQUIRE: Self = Self(1 << 2);

    pub(crate) fn parse(bits: u32) -> Result<Self, Refusal> {
        let known = Self::ENABLE.0 | Self::EXPRESS.0 | Self::REQUIRE.0;
        require!(
            bits & !known == 0,
            EINVAL,
            "placement",
            "the flags {bits:#x} have an unknown one",
            bits
        );
        Ok(Self(bits))
    }

    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Clears `flag` unless it is `met`. With [`Self::REQUIRE`], fails with `refusal` instead.
    fn fall_back(self, flag: Self, met: bool, refusal: Refusal) -> Result<Self, Refusal> {
        match self.has(flag) && !met {
            true if self.has(Self::REQUIRE) => Err(refusal),
            true => Ok(Self(self.0 & !flag.0)),
            false => Ok(self),
        }
    }
}

/// What a PD asks for the QPs that are yet to be created in it.
pub(crate) struct Preferences {
    /// The engines that new QPs take in turn. With `None`, the scheduler chooses the CPU each time.
    engines: Option<EngineMask>,
    /// Where the search for the next QP's engine starts.
    next: u32,
    pub(crate) sends: Flags,
    pub(crate) receives: Flags,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            engines: None,
            next: 0,
            sends: Flags::EXPRESS,
            receives: Flags::default(),
        }
    }
}

impl Preferences {
    pub(crate) fn engines(&self) -> EngineMask {
        self.engines.unwrap_or_else(EngineMask::online)
    }

    pub(crate) fn set_engines(&mut self, engines: EngineMask) -> Result<(), Refusal> {
        require!(
            engines != EngineMask::default() && engines.is_within(&EngineMask::online()),
            EINVAL,
            "engines",
            "the mask is empty, or has a CPU that is not online",
        );
        self.engines = Some(engines);
        Ok(())
    }

    /// Chooses the placement of a new QP. `own_receives` is false if that uses an SRQ.
    pub(crate) fn plan(&mut self, own_receives: bool) -> Result<Placement, Refusal> {
        let receives = if own_receives {
            self.receives
        } else {
            Flags::default()
        };
        let refusal = refuse!(
            EOPNOTSUPP,
            "placement",
            "the PD requires RXEDV_PLACE_EXPRESS, which no receive queue has"
        );
        let receives = receives.fall_back(Flags::EXPRESS, false, refusal)?;
        let local = self.sends.has(Flags::ENABLE) || receives.has(Flags::ENABLE);
        let engine = match &self.engines {
            Some(engines) => engines.next_online(self.next),
            None => local.then(CpuId::current),
        };
        self.next = engine.map_or(0, |cpu| cpu.as_u32().wrapping_add(1) % EngineMask::BITS);
        let node = engine.and_then(cpu::node);
        let ring_placement = |flags: Flags| {
            let refusal = refuse!(
                ENODEV,
                "placement",
                "the PD requires its engine's NUMA node, and that is unknown"
            );
            let flags = flags.fall_back(Flags::ENABLE, node.is_some(), refusal)?;
            let node = node.filter(|_| flags.has(Flags::ENABLE));
            Ok::<_, Refusal>(RingPlacement { flags, node })
        };
        Ok(Placement {
            engine,
            sends: ring_placement(self.sends)?,
            receives: ring_placement(receives)?,
        })
    }
}

/// Where a ring should be allocated and, after [`Self::confirm`], where it is.
#[derive(Clone, Copy)]
pub(crate) struct RingPlacement {
    pub(crate) flags: Flags,
    pub(crate) node: Option<Node>,
}

impl RingPlacement {
    /// Records where the ring was allocated: `None` if its pages are on several nodes.
    pub(crate) fn confirm(&mut self, node: Option<Node>) -> Result<(), Refusal> {
        let refusal = refuse!(
            ENOMEM,
            "placement",
            "the PD requires its engine's NUMA node, and that is full"
        );
        self.flags = self
            .flags
            .fall_back(Flags::ENABLE, node == self.node, refusal)?;
        self.node = node;
        Ok(())
    }
}

/// The CPU of a QP's engine, and where its two rings are.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) engine: Option<CpuId>,
    pub(crate) sends: RingPlacement,
    pub(crate) receives: RingPlacement,
}
