// SPDX-License-Identifier: GPL-2.0

//! The table of keys of one endpoint. The rules are the core's, as in the driver.

use std::{
    collections::BTreeMap,
    ops::Range, //
};

use roce::{
    access::{
        Access,
        Key,
        KeyAttributes,
        PdId,
        RemoteAddr, //
    },
    key::{
        Invalidator,
        KeyState,
        KeyType,
        QpIdentity, //
    },
    wqe::Local,
};

/// The key of an MR for all of an endpoint's memory, in which addresses are offsets.
pub const KEY: Key = Key(0x1234_5678);
/// Every simulated QP, as the key rules see it.
pub const QP: QpIdentity = QpIdentity {
    pd_id: PdId(0),
    serial: 0,
};

/// Memory that the peer has read or changed.
#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub target: RemoteAddr,
    pub range: Range<usize>,
    pub access: Access,
}

/// Something that was done with a key. A change comes with whether the rules allowed it.
#[derive(Clone, Debug)]
pub enum KeyEvent {
    Access(MemoryAccess),
    Local(QpIdentity, Local, bool),
    RemoteInvalidate(Key, bool),
}

struct Entry {
    state: KeyState,
    /// The memory behind it. For a fast MR, what its next registration can cover.
    memory: Range<usize>,
}

#[derive(Default)]
pub struct KeyTable {
    /// By the index of their key. [`KEY`] is not among them.
    entries: BTreeMap<u32, Entry>,
    /// All that has happened, in order. Kept only once it is set.
    pub log: Option<Vec<KeyEvent>>,
}

impl KeyTable {
    /// Adds an MR or a memory window.
    pub fn insert(&mut self, state: KeyState, memory: Range<usize>) {
        let old = self
            .entries
            .insert(state.attributes.key.index(), Entry { state, memory });
        assert!(old.is_none(), "the index is in use");
    }

    /// Adds an empty MR that can be invalidated, and returns its key, which has the byte of `byte`.
    pub fn insert_fast_mr(&mut self, byte: Key) -> Key {
        let index = self.entries.keys().next_back().map_or(1, |last| last + 1);
        let key = Key(index << 8).with_byte_of(byte);
        let attributes = KeyAttributes {
            key,
            pd_id: QP.pd_id,
            access: Access::NONE,
            start: 0,
            length: 0,
        };
        self.insert(
            KeyState {
                key_type: KeyType::FastMr,
                valid: true,
                attributes,
            },
            0..0,
        );
        key
    }

    /// Returns where `length` bytes at `target` are in a memory of `size` bytes, if the peer may
    /// use them.
    pub(crate) fn check(
        &self,
        target: RemoteAddr,
        length: usize,
        access: Access,
        size: usize,
    ) -> Option<Range<usize>> {
        let all = KeyAttributes {
            key: KEY,
            pd_id: QP.pd_id,
            access: Access::REMOTE,
            start: 0,
            length: size as u64,
        };
        let (state, base) = match self.entries.get(&target.key.index()) {
            Some(entry) => (entry.state, entry.memory.start),
            None => (KeyState::new(KeyType::DmaMr, all), 0),
        };
        let offset = state.check(QP, target.key, target.address, length as u64, access)?;
        let start = base + offset as usize;
        Some(start..start + length)
    }

    /// Executes a local operation of `qp`, and returns whether it was allowed.
    pub fn execute(&mut self, qp: QpIdentity, local: Local) -> bool {
        let allowed = self.change(qp, local).is_some();
        self.record(KeyEvent::Local(qp, local, allowed));
        allowed
    }

    /// Invalidates `key` for the peer, and returns whether that was allowed.
    pub(crate) fn invalidate_for_peer(&mut self, key: Key) -> bool {
        let allowed = self.invalidate(QP, key, Invalidator::Peer).is_some();
        self.record(KeyEvent::RemoteInvalidate(key, allowed));
        allowed
    }

    pub(crate) fn record(&mut self, event: KeyEvent) {
        if let Some(log) = &mut self.log {
            log.push(event);
        }
    }

    fn invalidate(&mut self, qp: QpIdentity, key: Key, by: Invalidator) -> Option<()> {
        let entry = self.entries.get_mut(&key.index())?;
        entry.state = entry.state.invalidate(qp, key, by).ok()?;
        Some(())
    }

    fn change(&mut self, qp: QpIdentity, local: Local) -> Option<()> {
        match local {
            Local::Invalidate(key) => self.invalidate(qp, key, Invalidator::Consumer)?,
            Local::Register(request) => {
                let entry = self.entries.get_mut(&request.key.index())?;
                let mapped = entry.memory.len() as u64;
                entry.state = entry.state.fast_register(qp, &request, mapped).ok()?;
            }
            Local::Bind(request) => {
                let mr = self.entries.get(&request.mr_key.index());
                let (base, mr) = mr.map(|mr| (mr.memory.start, mr.state)).unzip();
                let entry = self.entries.get_mut(&request.mw_key.index())?;
                let offset;
                (entry.state, offset) = entry.state.bind(qp, &request, mr.as_ref()).ok()?;
                entry.memory = base.zip(offset).map_or(0..0, |(base, offset)| {
                    let start = base + offset as usize;
                    start..start + request.length as usize
                });
            }
        }
        Some(())
    }
}
