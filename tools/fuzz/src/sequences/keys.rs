// SPDX-License-Identifier: GPL-2.0

//! The regions and windows of one end, and a record of what each may open that owes nothing to the
//! core's own checks.

use std::ops::Range;

use roce::access::{
    Access,
    Key,
    MrRights,
    PdId,
    RemoteAddr, //
};
use sim::{
    MemoryAccess,
    SimOps,
    KEY,
    PD_ID, //
};

use super::steps::RemoteChoice;

const MOST: usize = 8;

struct Entry {
    address: u64,
    range: Range<usize>,
    rights: u32,
    usable: bool,
}

pub(super) struct Keys(Vec<Entry>);

/// Neighbours share an index, and differ only in the low byte.
pub(super) fn key(number: u8) -> Key {
    let number = u32::from(number) % MOST as u32;
    Key(0x100 * (1 + number / 2)).with_byte_of(Key(number))
}

impl Keys {
    pub(super) fn new(regions: &[(u16, bool, u8)], size: usize, ops: &mut SimOps) -> Self {
        let mut keys = Self(Vec::new());
        for &(flipped, foreign, kind) in regions {
            let rights = u32::from(flipped ^ 0x31f);
            let range = ops.allocate(size);
            let address = [0x1_0000, 0, size.wrapping_neg() as u64][usize::from(kind) % 3];
            let grant = MrRights {
                key: key(keys.0.len() as u8),
                pd_id: if foreign { PdId(1) } else { PD_ID },
                access: Access(rights),
                start: address,
                length: size as u64,
            };
            ops.grants.push((grant, range.start));
            keys.0.push(Entry {
                address,
                range,
                rights,
                usable: !foreign,
            });
        }
        keys
    }

    pub(super) fn target(&self, remote_choice: RemoteChoice) -> RemoteAddr {
        let (number, address) = match remote_choice {
            RemoteChoice::Anywhere(number, address) => (number, address),
            RemoteChoice::Near(number, offset) => {
                let entry = self.0.get(usize::from(number) % MOST);
                let start = entry.map_or(0, |entry| entry.address);
                (number, start.wrapping_add_signed(offset.into()))
            }
        };
        RemoteAddr {
            key: key(number),
            address,
        }
    }

    fn entry(&mut self, wanted: Key) -> Option<&mut Entry> {
        let mut entries = self.0.iter_mut().zip(0..);
        Some(entries.find(|(_, number)| key(*number) == wanted)?.0)
    }

    pub(super) fn revoke(&mut self, key: Key) {
        if let Some(entry) = self.entry(key) {
            entry.usable = false;
        }
    }

    /// Panics unless the key allows it.
    pub(super) fn verify(&mut self, used: &MemoryAccess) {
        if used.target.key == KEY {
            return;
        }
        let entry = self.entry(used.target.key).expect("the key exists");
        let offset = i128::from(used.target.address) - i128::from(entry.address);
        let allowed = entry.usable
            && used.access.0 & !entry.rights == 0
            && offset >= 0
            && entry.range.start as i128 + offset == used.range.start as i128
            && used.range.end <= entry.range.end;
        assert!(allowed, "the key does not allow {used:?}");
    }

    /// Binds a new window, if the core allows that.
    pub(super) fn bind(
        &mut self,
        remote_choice: RemoteChoice,
        length: usize,
        rights: u32,
        ops: &mut SimOps,
    ) {
        let (target, new) = (self.target(remote_choice), key(self.0.len() as u8));
        let window = ops.grants.iter().find_map(|(region, base)| {
            let (grant, offset) =
                region.window(PD_ID, target, length as u64, new, Access(rights))?;
            Some((grant, base + offset as usize))
        });
        let Some((grant, start)) = window.filter(|_| self.0.len() < MOST) else {
            return;
        };
        let changes = rights & Access::REMOTE_CHANGE.0 != 0;
        self.verify(&MemoryAccess {
            target,
            range: start..start + length,
            access: Access(Access::BIND.0 | u32::from(changes)),
        });
        ops.grants.push((grant, start));
        let zero_based = rights & Access::ZERO_BASED.0 != 0;
        self.0.push(Entry {
            address: if zero_based { 0 } else { target.address },
            range: start..start + length,
            rights: rights & Access::REMOTE.0,
            usable: true,
        });
    }
}
