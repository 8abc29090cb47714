// SPDX-License-Identifier: GPL-2.0

//! The rules for keys: who may use one, and how invalidation, binding and fast registration
//! change it (IBTA, memory management).
//!
//! Each rule is a function of plain data. The driver keeps the table of keys, the locking and the
//! memory behind each key.

use crate::{
    access::{
        Access,
        Key,
        KeyAttributes,
        PdId, //
    },
    reason::{
        KeyUse,
        Reason, //
    },
};

/// The QP that uses or changes a key.
#[derive(Clone, Copy, Debug)]
pub struct QpIdentity {
    /// Its PD or, for a receive WQE from an SRQ, that of the SRQ.
    pub pd_id: PdId,
    /// Its serial number. Unlike a QP number this is never reused, so a new QP cannot inherit the
    /// memory windows of a destroyed one.
    pub serial: u64,
}

/// What a key belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyType {
    /// An MR of userspace memory, pinned or on demand.
    UserMr,
    /// A kernel consumer's MR for all of memory.
    DmaMr,
    /// A kernel consumer's MR for fast registration.
    FastMr,
    /// A type 1 memory window. Every QP of its PD can use it, and binding it again changes it.
    Type1Mw,
    /// A type 2B memory window, with the serial number of the QP that has bound it. Only that QP
    /// can use it, until it is invalidated.
    Type2Mw(Option<u64>),
    /// An MR or memory window that has been destroyed.
    Destroyed,
}

/// The arguments of a WQE that binds a memory window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Packed, so that `wqe::Local` with its discriminant does not enlarge `wqe::Operation`.
#[repr(C, packed(4))]
pub struct Bind {
    /// The address in the MR at which the window starts.
    pub address: u64,
    /// The size of the window. Zero unbinds one of type 1.
    pub length: u64,
    /// The key of the MR.
    pub mr_key: Key,
    /// The window's new key, whose index identifies the window.
    pub mw_key: Key,
    /// The window's rights, and whether it is [`Access::ZERO_BASED`].
    pub access: Access,
}

/// The arguments of a WQE for fast registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FastReg {
    /// The MR's new key.
    pub key: Key,
    /// Its rights, and whether it is [`Access::ZERO_BASED`].
    pub access: Access,
    /// The address of its first byte.
    pub start: u64,
    /// Its size.
    pub length: u64,
}

/// Who asks for an invalidation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalidator {
    /// The consumer, with a local invalidate WQE.
    Consumer,
    /// The peer, with a SEND with invalidate.
    Peer,
}

/// All that the rules need to know of an MR or a memory window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyState {
    /// What the key belongs to.
    pub key_type: KeyType,
    /// Whether the key gives access to memory now.
    pub valid: bool,
    /// The key, its PD and, while it is valid, its range and rights.
    pub attributes: KeyAttributes,
}

impl KeyState {
    /// Returns the state of a new MR or memory window. Those that need a fast registration or a
    /// bind start invalid.
    pub fn new(key_type: KeyType, attributes: KeyAttributes) -> Self {
        Self {
            key_type,
            valid: matches!(key_type, KeyType::UserMr | KeyType::DmaMr),
            attributes,
        }
    }

    /// Returns the state once the MR or memory window has been destroyed, which no rule accepts.
    pub fn destroyed(&self) -> Self {
        Self::new(KeyType::Destroyed, self.attributes)
    }

    /// Checks that `qp` may access `length` bytes at `address` through `key`, and returns their
    /// offset in the MR or memory window.
    #[inline(always)]
    pub fn check(
        &self,
        qp: QpIdentity,
        key: Key,
        address: u64,
        length: u64,
        access: Access,
    ) -> Option<u64> {
        // A memory window has an R_Key and no L_Key.
        let remote = access.overlaps(Access::REMOTE);
        let usable = match self.key_type {
            KeyType::Type1Mw => remote,
            KeyType::Type2Mw(serial) => remote && serial == Some(qp.serial),
            _ => true,
        };
        (self.valid && usable).then(|| {
            self.attributes
                .check(qp.pd_id, key, address, length, access)
        })?
    }

    /// Returns why [`Self::check`] has refused these arguments. It tells nothing of a key of
    /// another PD, not even that there is one.
    #[cold]
    pub fn denial(
        &self,
        qp: QpIdentity,
        key: Key,
        address: u64,
        length: u64,
        access: Access,
    ) -> Reason {
        let (own, used) = (&self.attributes, KeyUse::new(key, access));
        if !self.valid || own.pd_id != qp.pd_id {
            return Reason::NoKey { key: used };
        }
        let missing = Access(access.0 & !own.access.0);
        let offset = address.checked_sub(own.start);
        match (self.key_type, offset.filter(|offset| *offset < own.length)) {
            _ if key != own.key => Reason::OldKey {
                key: used,
                current: own.key,
            },
            (KeyType::Type1Mw | KeyType::Type2Mw(_), _) if used == KeyUse::Local(key) => {
                Reason::WindowAsLkey { key }
            }
            (KeyType::Type2Mw(serial), _) if serial != Some(qp.serial) => {
                Reason::WindowOfOtherQp { key }
            }
            _ if missing != Access::NONE => Reason::MissingAccess { key: used, missing },
            (_, Some(offset)) => Reason::PastRegion {
                key: used,
                over: length.saturating_sub(own.length.wrapping_sub(offset)),
                size: own.length,
            },
            (_, None) => Reason::OutsideRegion {
                key: used,
                address,
                start: own.start,
                size: own.length,
            },
        }
    }

    /// Returns the state after `key` has been invalidated through `qp`, if that is allowed.
    pub fn invalidate(&self, qp: QpIdentity, key: Key, by: Invalidator) -> Result<Self, Reason> {
        self.check_pd_and_index(qp, key)?;
        let current = self.attributes.key;
        let key_type = match self.key_type {
            // `ib_update_fast_reg_key()` changes the low byte in the consumer's `ib_mr` before any
            // WQE gives that byte to the MR. So a local invalidate need only have the right index.
            // This leniency is our own: the C driver compares the whole key.
            KeyType::FastMr if key == current || by == Invalidator::Consumer => KeyType::FastMr,
            KeyType::FastMr | KeyType::Type2Mw(Some(_)) if key != current => {
                let key = KeyUse::Remote(key);
                return Err(Reason::OldKey { key, current });
            }
            KeyType::Type2Mw(Some(serial)) if serial == qp.serial => KeyType::Type2Mw(None),
            KeyType::Type2Mw(Some(_)) => return Err(Reason::WindowOfOtherQp { key }),
            // That includes a type 1 memory window (IBTA o10-37.2.26).
            _ => return Err(Reason::NotInvalidatable { key }),
        };
        Ok(Self::new(key_type, self.attributes))
    }

    /// Checks that this is a memory window that `qp` may bind now.
    ///
    /// It must be in the QP's PD (IBTA C10-72), and one of type 2 must not be bound already
    /// (IBTA o10-37.2.30).
    pub fn check_bindable(&self, qp: QpIdentity, request: &Bind) -> Result<(), Reason> {
        self.check_pd_and_index(qp, request.mw_key)?;
        let key = self.attributes.key;
        match self.key_type {
            KeyType::Type1Mw | KeyType::Type2Mw(None) => Ok(()),
            KeyType::Type2Mw(Some(_)) => Err(Reason::WindowIsBound { key }),
            _ => Err(Reason::NotAWindow { key }),
        }
    }

    /// Returns the state of this memory window after `request`, if that is allowed. `mr` is the key
    /// table's entry at the index of [`Bind::mr_key`], if there is one.
    ///
    /// If the window is then bound, its offset in the MR is returned too.
    pub fn bind(
        &self,
        qp: QpIdentity,
        request: &Bind,
        mr: Option<&Self>,
    ) -> Result<(Self, Option<u64>), Reason> {
        let Bind {
            address,
            length,
            mr_key,
            mw_key: key,
            access,
        } = *request;
        let zero_based = access.allows(Access::ZERO_BASED);
        self.check_bindable(qp, request)?;
        let key_type = match self.key_type {
            KeyType::Type1Mw if length == 0 => {
                let attributes = KeyAttributes {
                    key,
                    ..self.attributes
                };
                return Ok((Self::new(KeyType::Type1Mw, attributes), None));
            }
            // Type 1 cannot be zero-based (IBTA o10-36.2.2).
            KeyType::Type1Mw if zero_based => return Err(Reason::ZeroBasedType1),
            KeyType::Type1Mw => KeyType::Type1Mw,
            // Type 2 cannot be unbound by a bind (IBTA o10-37.2.40).
            _ if length == 0 => return Err(Reason::EmptyType2),
            _ => KeyType::Type2Mw(Some(qp.serial)),
        };
        let mr = mr.filter(|mr| mr.attributes.pd_id == qp.pd_id);
        let mr = mr.ok_or(Reason::NoKey {
            key: KeyUse::Local(mr_key),
        })?;
        // Only userspace has memory windows. As in the C driver, their MR cannot be zero-based.
        if mr.key_type != KeyType::UserMr || mr.attributes.access.allows(Access::ZERO_BASED) {
            return Err(Reason::NotBindable { key: mr_key });
        }
        // The MR must allow binding (IBTA C10-73) and, if the peer can write through the window,
        // local writes (C10-74). It must contain the whole window (C10-75).
        let needed = match access.overlaps(Access::REMOTE_CHANGE) {
            true => Access::BIND.with(Access::LOCAL_WRITE),
            false => Access::BIND,
        };
        let offset = mr
            .check(qp, mr_key, address, length, needed)
            .ok_or_else(|| mr.denial(qp, mr_key, address, length, needed))?;
        let attributes = KeyAttributes {
            key,
            pd_id: qp.pd_id,
            access: Access(access.0 & Access::REMOTE.0),
            start: if zero_based { 0 } else { address },
            length,
        };
        Ok((
            Self {
                key_type,
                valid: true,
                attributes,
            },
            Some(offset),
        ))
    }

    /// Returns the state of this MR after `request`, if that is allowed. The MR must be invalid,
    /// and `mapped` is the size of the pages that have been mapped for it.
    pub fn fast_register(
        &self,
        qp: QpIdentity,
        request: &FastReg,
        mapped: u64,
    ) -> Result<Self, Reason> {
        self.check_pd_and_index(qp, request.key)?;
        if self.key_type != KeyType::FastMr || self.valid {
            return Err(Reason::NotRegistrable { key: request.key });
        }
        let zero_based = request.access.allows(Access::ZERO_BASED);
        let attributes = KeyAttributes {
            key: request.key,
            pd_id: qp.pd_id,
            access: request.access,
            start: if zero_based { 0 } else { request.start },
            // Our own rule: a request that is longer than its pages succeeds, but the key covers
            // only those pages.
            length: request.length.min(mapped),
        };
        Ok(Self {
            valid: true,
            attributes,
            ..*self
        })
    }

    /// Checks that this is in the PD of `qp` and has the index of `key`, which every change
    /// requires.
    fn check_pd_and_index(&self, qp: QpIdentity, key: Key) -> Result<(), Reason> {
        match self.attributes.pd_id == qp.pd_id && self.attributes.key.index() == key.index() {
            true => Ok(()),
            false => Err(Reason::NoKey {
                key: KeyUse::Remote(key),
            }),
        }
    }
}
