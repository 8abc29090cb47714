// SPDX-License-Identifier: GPL-2.0

//! Keys and access rights, and the check of an access against them (IBTA, memory management).

/// Access rights, with the bit values of the verbs interface (`IB_ACCESS_*`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access(pub u32);

impl Access {
    /// No flags. Local reads need none.
    pub const NONE: Self = Self(0);
    /// Local writes: to receive buffers, and of the results of READs and atomics.
    pub const LOCAL_WRITE: Self = Self(1);
    /// WRITE and ATOMIC_WRITE.
    pub const REMOTE_WRITE: Self = Self(1 << 1);
    /// READ.
    pub const REMOTE_READ: Self = Self(1 << 2);
    /// Compare-and-swap and fetch-and-add.
    pub const REMOTE_ATOMIC: Self = Self(1 << 3);
    /// Memory windows may be bound to the MR.
    pub const BIND: Self = Self(1 << 4);
    /// Addresses are offsets from the start of the MR or memory window.
    pub const ZERO_BASED: Self = Self(1 << 5);
    /// FLUSH to global visibility.
    pub const FLUSH_GLOBAL: Self = Self(1 << 8);
    /// FLUSH to persistence.
    pub const FLUSH_PERSISTENT: Self = Self(1 << 9);
    /// The rights with which a peer changes memory.
    pub const REMOTE_CHANGE: Self = Self::REMOTE_WRITE.with(Self::REMOTE_ATOMIC);
    /// All the remote rights that the driver supports. It has no FLUSH to persistence, and refuses
    /// to register an MR with that right.
    pub const REMOTE: Self = Self::REMOTE_CHANGE
        .with(Self::REMOTE_READ)
        .with(Self::FLUSH_GLOBAL);

    /// Returns the union.
    #[inline]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Returns whether it has every right of `other`.
    #[inline]
    pub fn allows(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Returns whether it has any right of `other`.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// An L_Key or R_Key: a 24-bit index, then a byte that the consumer may change (IBTA).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u32);

impl Key {
    /// Returns the index, which identifies the MR or memory window.
    #[inline]
    pub fn index(self) -> u32 {
        self.0 >> 8
    }

    /// Returns this key with the low byte of `other`.
    pub fn with_byte_of(self, other: Self) -> Self {
        Self(self.0 & !0xff | other.0 & 0xff)
    }
}

/// Identifies a protection domain (PD). Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PdId(pub u64);

/// An address in the responder's memory, as a RETH or an AtomicETH gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemoteAddr {
    /// The R_Key.
    pub key: Key,
    /// The virtual address.
    pub address: u64,
}

impl RemoteAddr {
    /// Returns the address `bytes` further on.
    #[inline]
    pub fn plus(self, bytes: u32) -> Self {
        Self {
            address: self.address.wrapping_add(bytes.into()),
            ..self
        }
    }
}

/// The attributes of an MR or memory window: its key and PD, its range and its rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyAttributes {
    /// The key.
    pub key: Key,
    /// The PD. The key works only for QPs of this PD.
    pub pd_id: PdId,
    /// The rights.
    pub access: Access,
    /// The address of the first byte.
    pub start: u64,
    /// The number of bytes.
    pub length: u64,
}

impl KeyAttributes {
    /// Returns whether `key` gives a QP of `pd_id` the rights in `access`.
    #[inline(always)]
    pub fn admits(&self, pd_id: PdId, key: Key, access: Access) -> bool {
        self.key == key && self.pd_id == pd_id && self.access.allows(access)
    }

    /// Returns the offset of `address`, if `key` allows `access` to `length` bytes from there.
    #[inline(always)]
    pub fn check(
        &self,
        pd_id: PdId,
        key: Key,
        address: u64,
        length: u64,
        access: Access,
    ) -> Option<u64> {
        let offset = address.checked_sub(self.start)?;
        (self.admits(pd_id, key, access) && offset.checked_add(length)? <= self.length)
            .then_some(offset)
    }
}
