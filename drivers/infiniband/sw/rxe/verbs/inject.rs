// SPDX-License-Identifier: GPL-2.0

//! The ioctl methods that add, clear and list the rules of faults on demand, and who may do that.
//! Process context.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma_kernel::{
    process::{
        Pid,
        Process, //
    },
    rdma::method::{
        Caller,
        Method,
        Methods,
        OnDevice, //
    },
    refusal::Refusal,
    refuse, require,
};
use zerocopy_derive::Immutable;

use super::{
    device::RxeDevice,
    Rxe, //
};
use crate::inject::{
    Fault,
    Rule,
    Target, //
};

pub(super) fn add(methods: &mut Methods<Rxe>) -> Result {
    methods.add::<Inject>()?;
    methods.add::<Clear>()?;
    methods.add::<NextRule>()
}

/// Returns the calling process, unless it has `CAP_NET_ADMIN`.
fn unprivileged(caller: &Caller) -> Result<Option<Process>, Refusal> {
    let process = (!caller.is_admin()).then(|| Process::current().ok_or_else(Refusal::bug));
    process.transpose()
}

/// Returns whether `rule` is one that the `unprivileged` caller may see and clear.
fn is_open_to(rule: &Rule, unprivileged: Option<&Process>) -> bool {
    unprivileged.is_none_or(|caller| rule.author.as_ref().is_some_and(|author| author.is(caller)))
}

/// `struct rxedv_target`
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct TargetName {
    pub(super) kind: u32,
    pub(super) number: u32,
}

impl TargetName {
    /// The values of `kind`.
    pub(super) const DEVICE: u32 = 0;
    pub(super) const PROCESS: u32 = 1;
    pub(super) const QP: u32 = 2;

    fn of(target: &Target) -> Self {
        let (kind, number) = match target {
            Target::Device => (Self::DEVICE, 0),
            Target::Process(pid) => (Self::PROCESS, pid.number().unwrap_or(0)),
            Target::Qp(qpn, _) => (Self::QP, qpn.get()),
        };
        Self { kind, number }
    }

    /// Finds the target. An `unprivileged` caller is not told whether another's exists.
    fn resolve(self, rxe: &RxeDevice, unprivileged: Option<&Process>) -> Result<Target, Refusal> {
        let number = self.number;
        let check_own = |is_own: &dyn Fn(&Process) -> bool| {
            require!(
                unprivileged.is_none_or(is_own),
                EPERM,
                "permission",
                "all but the caller's own objects need CAP_NET_ADMIN",
            );
            Ok(())
        };
        match self.kind {
            Self::DEVICE if number == 0 => check_own(&|_| false).map(|()| Target::Device),
            Self::PROCESS => {
                let pid = match number {
                    0 => Process::current().map(|caller| caller.pid),
                    _ => Pid::find(number),
                };
                check_own(&|caller| pid.as_ref() == Some(&caller.pid))?;
                let missing = || refuse!(ESRCH, "target", "there is no process {number}", number);
                pid.map(Target::Process).ok_or_else(missing)
            }
            Self::QP => {
                let qp = rxe.qps.find(number);
                let owner = qp.as_ref().and_then(|qp| qp.owner.as_ref());
                check_own(&|caller| owner.is_some_and(|owner| owner.is(caller)))?;
                let missing = || refuse!(ENOENT, "target", "the device has no QP {number}", number);
                qp.map(|qp| qp.as_target()).ok_or_else(missing)
            }
            kind => Err(refuse!(
                EINVAL,
                "target",
                "there is no target {kind} with the number {number}",
                kind,
                number
            )),
        }
    }
}

/// `struct rxedv_inject_request`
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct Inject {
    pub(super) target: TargetName,
    pub(super) seed: u64,
    /// Those of the kind zero are unused.
    pub(super) faults: [Fault; 16],
}

impl Method<Rxe> for Inject {
    type Object = OnDevice;
    type Request = Self;
    type Response = ();
    const NUMBER: u16 = 1;
    const NAME: &'static str = "rxedv_inject";

    fn call(rxe: &RxeDevice, request: Self, caller: &Caller) -> Result<(), Refusal> {
        let author = unprivileged(caller)?;
        let target = request.target.resolve(rxe, author.as_ref())?;
        let mut rules = KVec::with_capacity(request.faults.len(), GFP_KERNEL)?;
        for (fault, index) in request
            .faults
            .iter()
            .zip(0..u64::MAX)
            .filter(|(fault, _)| fault.kind != 0)
        {
            let seed = (request.seed, index);
            let rule = Rule::new(rxe.device.id, target.clone(), author.clone(), *fault, seed)?;
            rules
                .push_within_capacity(Arc::new(rule, GFP_KERNEL_ACCOUNT)?)
                .map_err(|_| Refusal::bug())?;
        }
        require!(!rules.is_empty(), EINVAL, "fault", "no fault is given");
        rxe.qps.add_rules(&rules)
    }
}

pub(super) struct Clear;

impl Method<Rxe> for Clear {
    type Object = OnDevice;
    type Request = TargetName;
    type Response = ();
    const NUMBER: u16 = 2;
    const NAME: &'static str = "rxedv_clear";

    /// The device stands for all its rules, and a process also for those of its QPs.
    fn call(rxe: &RxeDevice, target: TargetName, caller: &Caller) -> Result<(), Refusal> {
        let caller = unprivileged(caller)?;
        let target = target.resolve(rxe, caller.as_ref())?;
        let is_named = |rule: &Rule| match (&target, &rule.target) {
            (Target::Device, _) => true,
            (Target::Process(pid), Target::Qp(qpn, _)) => {
                let qp = rxe.qps.find(qpn.get());
                qp.is_some_and(|qp| qp.owner.as_ref().is_some_and(|owner| owner.pid == *pid))
            }
            _ => rule.target == target,
        };
        rxe.qps
            .clear_rules(|rule| is_named(rule) && is_open_to(rule, caller.as_ref()));
        Ok(())
    }
}

/// `struct rxedv_rule`
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct NextRule {
    pub(super) id: u32,
    pub(super) flags: u32,
    pub(super) target: TargetName,
    pub(super) seed: u64,
    pub(super) occasions: u64,
    pub(super) hits: u64,
    pub(super) fault: Fault,
}

impl NextRule {
    /// The flag of a rule that will have no more effect.
    pub(super) const OVER: u32 = 1;
}

impl Method<Rxe> for NextRule {
    type Object = OnDevice;
    type Request = u32;
    type Response = Self;
    const NUMBER: u16 = 3;
    const NAME: &'static str = "rxedv_next_rule";

    /// Returns zeros if there is none.
    fn call(rxe: &RxeDevice, after: u32, caller: &Caller) -> Result<Self, Refusal> {
        let (caller, device) = (unprivileged(caller)?, &rxe.device);
        let wanted = |rule: &Rule| {
            rule.device == device.id
                && is_open_to(rule, caller.as_ref())
                && rxe.qps.table.has_target(rule)
        };
        let Some((id, rule)) = device.globals.rules.next(after, wanted) else {
            return Ok(Self::default());
        };
        let (occasions, hits) = rule.counts();
        Ok(Self {
            id,
            flags: if rule.is_over() { Self::OVER } else { 0 },
            target: TargetName::of(&rule.target),
            seed: rule.seed,
            occasions,
            hits,
            fault: rule.fault,
        })
    }
}
