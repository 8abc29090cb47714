// SPDX-License-Identifier: GPL-2.0

//! The MRs and memory windows of one end, and an oracle for what may be done with them.
//!
//! The oracle states the rules a second time, and calls none of the core's. It follows the
//! simulator's log, and must agree with every change that the core has allowed or refused.

use std::ops::Range;

use roce::{
    access::{
        Access,
        Key,
        KeyAttributes,
        PdId,
        RemoteAddr, //
    },
    key::{
        Bind,
        FastReg,
        KeyState,
        KeyType,
        QpIdentity, //
    },
    wqe::Local,
};
use sim::{
    KeyEvent,
    MemoryAccess,
    SimOps,
    KEY,
    QP, //
};

use super::steps::{
    KeyChange,
    RemoteChoice, //
};

/// What has each index, from 1 on.
const TYPES: [KeyType; 8] = [
    KeyType::UserMr,
    KeyType::UserMr,
    KeyType::UserMr,
    KeyType::DmaMr,
    KeyType::FastMr,
    KeyType::Type1Mw,
    KeyType::Type2Mw(None),
    KeyType::Type2Mw(None),
];
/// The input gives rights as a difference from these, so that zeros allow everything.
const ALL_RIGHTS: u16 = 0x31f;

/// What the oracle knows of a key.
#[derive(Clone)]
struct Entry {
    /// The type that it was created with.
    key_type: KeyType,
    key: Key,
    pd_id: PdId,
    valid: bool,
    /// The serial number of the only QP that may use it.
    only_for: Option<u64>,
    rights: u32,
    /// The address of the first byte of `range`.
    address: u64,
    range: Range<usize>,
}

impl Entry {
    /// Returns the memory of `length` bytes at `target`, if the key covers it with `rights`.
    fn covers(
        &self,
        qp: QpIdentity,
        target: RemoteAddr,
        length: u64,
        rights: u32,
    ) -> Option<Range<usize>> {
        let offset = i128::from(target.address) - i128::from(self.address);
        let allowed = self.valid
            && (self.key, self.pd_id) == (target.key, qp.pd_id)
            && self.only_for.is_none_or(|serial| serial == qp.serial)
            && rights & !self.rights == 0
            && offset >= 0
            && offset + i128::from(length) <= self.range.len() as i128;
        allowed.then(|| {
            let start = self.range.start + offset as usize;
            start..start + length as usize
        })
    }
}

pub(super) struct Keys {
    entries: Vec<Entry>,
    /// The size of the memory that each MR was given.
    size: usize,
}

/// Returns one of two keys for each index, which differ in the low byte. Each starts with the
/// first.
pub(super) fn key(number: u8) -> Key {
    let (number, count) = (u32::from(number), TYPES.len() as u32);
    Key(((1 + number % count) << 8) | (number / count % 2))
}

impl Keys {
    pub(super) fn new(settings: &[(u16, bool, u8); 8], size: usize, ops: &mut SimOps) -> Self {
        let mut entries = Vec::new();
        for (key_type, &(flipped, foreign, start)) in TYPES.into_iter().zip(settings) {
            let entry = Entry {
                key_type,
                key: key(entries.len() as u8),
                pd_id: if foreign { PdId(1) } else { QP.pd_id },
                valid: matches!(key_type, KeyType::UserMr | KeyType::DmaMr),
                only_for: None,
                rights: u32::from(flipped ^ ALL_RIGHTS),
                address: [0x1_0000, 0, size.wrapping_neg() as u64][usize::from(start) % 3],
                range: ops.allocate(size),
            };
            let attributes = KeyAttributes {
                key: entry.key,
                pd_id: entry.pd_id,
                access: Access(entry.rights),
                start: entry.address,
                length: size as u64,
            };
            ops.keys
                .insert(KeyState::new(key_type, attributes), entry.range.clone());
            entries.push(entry);
        }
        Self { entries, size }
    }

    pub(super) fn target(&self, choice: RemoteChoice) -> RemoteAddr {
        let (number, address) = match choice {
            RemoteChoice::Anywhere(number, address) => (number, address),
            RemoteChoice::Near(number, offset) => {
                let start = self.entries[usize::from(number) % TYPES.len()].address;
                (number, start.wrapping_add_signed(offset.into()))
            }
        };
        RemoteAddr {
            key: key(number),
            address,
        }
    }

    /// Returns the operation that `change` stands for, on `length` bytes.
    pub(super) fn local(&self, change: KeyChange, length: usize) -> Local {
        let (length, access) = (length as u64, |flipped| {
            Access(u32::from(flipped ^ ALL_RIGHTS))
        });
        match change {
            KeyChange::Invalidate(number) => Local::Invalidate(key(number)),
            KeyChange::Register(choice, flipped) => {
                let RemoteAddr {
                    key,
                    address: start,
                } = self.target(choice);
                Local::Register(FastReg {
                    key,
                    access: access(flipped),
                    start,
                    length,
                })
            }
            KeyChange::Bind(number, choice, flipped) => {
                let RemoteAddr {
                    key: mr_key,
                    address,
                } = self.target(choice);
                Local::Bind(Bind {
                    address,
                    length,
                    mr_key,
                    mw_key: key(number),
                    access: access(flipped),
                })
            }
        }
    }

    /// Panics unless the rules agree with `event`, and applies it.
    pub(super) fn verify(&mut self, event: &KeyEvent) {
        let (changed, allowed) = match *event {
            KeyEvent::Access(ref used) => return self.verify_access(used),
            KeyEvent::RemoteInvalidate(key, allowed) => (self.invalidated(QP, key, true), allowed),
            KeyEvent::Local(qp, local, allowed) => {
                let changed = match local {
                    Local::Invalidate(key) => self.invalidated(qp, key, false),
                    Local::Register(request) => self.registered(qp, request),
                    Local::Bind(request) => self.bound(qp, request),
                };
                (changed, allowed)
            }
        };
        assert_eq!(changed.is_some(), allowed, "{event:?}");
        if let Some(entry) = changed {
            let index = (entry.key.0 >> 8) as usize - 1;
            self.entries[index] = entry;
        }
    }

    fn verify_access(&self, used: &MemoryAccess) {
        if used.target.key != KEY {
            let entry = self.find(QP, used.target.key).expect("the key exists");
            let covered = entry.covers(QP, used.target, used.range.len() as u64, used.access.0);
            assert_eq!(
                covered.as_ref(),
                Some(&used.range),
                "the key does not allow {used:?}"
            );
        }
    }

    /// Returns a copy of the entry with the index of `key`, if it is in the PD of `qp`.
    fn find(&self, qp: QpIdentity, key: Key) -> Option<Entry> {
        let mut entries = self.entries.iter().filter(|entry| entry.pd_id == qp.pd_id);
        entries
            .find(|entry| entry.key.0 >> 8 == key.0 >> 8)
            .cloned()
    }

    fn invalidated(&self, qp: QpIdentity, key: Key, remote: bool) -> Option<Entry> {
        let old = self.find(qp, key)?;
        let fast = old.key_type == KeyType::FastMr;
        let allowed =
            (fast || old.only_for == Some(qp.serial)) && (old.key == key || fast && !remote);
        allowed.then_some(Entry {
            valid: false,
            only_for: None,
            ..old
        })
    }

    fn registered(&self, qp: QpIdentity, request: FastReg) -> Option<Entry> {
        let old = self.find(qp, request.key)?;
        let zero_based = request.access.0 & Access::ZERO_BASED.0 != 0;
        (old.key_type == KeyType::FastMr && !old.valid).then_some(Entry {
            key: request.key,
            valid: true,
            rights: request.access.0,
            address: if zero_based { 0 } else { request.start },
            range: old.range.start..old.range.start + self.size.min(request.length as usize),
            ..old
        })
    }

    fn bound(&self, qp: QpIdentity, request: Bind) -> Option<Entry> {
        let Bind {
            address,
            length,
            mr_key,
            mw_key: key,
            access: Access(rights),
        } = request;
        let old = self.find(qp, key)?;
        let (type_1, type_2) = (
            old.key_type == KeyType::Type1Mw,
            old.key_type == KeyType::Type2Mw(None),
        );
        if type_1 && length == 0 {
            return Some(Entry {
                key,
                valid: false,
                ..old
            });
        }
        let (mr, zero_based) = (self.find(qp, mr_key)?, rights & Access::ZERO_BASED.0 != 0);
        let needed = Access::BIND.0 | u32::from(rights & Access::REMOTE_CHANGE.0 != 0);
        let range = mr.covers(
            qp,
            RemoteAddr {
                key: mr_key,
                address,
            },
            length,
            needed,
        )?;
        let allowed = (type_1 && !zero_based || type_2 && !old.valid && length != 0)
            && mr.key_type == KeyType::UserMr
            && mr.rights & Access::ZERO_BASED.0 == 0;
        allowed.then_some(Entry {
            key,
            valid: true,
            only_for: type_2.then_some(qp.serial),
            rights: rights & Access::REMOTE.0,
            address: if zero_based { 0 } else { address },
            range,
            ..old
        })
    }
}
