// SPDX-License-Identifier: GPL-2.0

//! Errors and vectors, for `kernel::prelude`.

use std::{
    convert::Infallible,
    num::TryFromIntError,
    ops::{
        Deref,
        DerefMut, //
    },
};

pub use pinned_init::{
    pin_data,
    pin_init, //
};
pub use zerocopy::{
    FromBytes,
    IntoBytes, //
};
pub use zerocopy_derive::{
    FromBytes,
    IntoBytes, //
};

pub use crate::static_assert;

#[macro_export]
macro_rules! static_assert {
    ($condition:expr) => {
        const _: () = assert!($condition);
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Error(i32);
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

pub const ENOMEM: Error = Error(12);
pub const EFAULT: Error = Error(14);
pub const EINVAL: Error = Error(22);
pub const GFP_KERNEL_ACCOUNT: u32 = 0;
pub const __GFP_NOWARN: u32 = 0;

impl Error {
    pub fn to_errno(self) -> i32 {
        -self.0
    }
}

impl From<crate::alloc::AllocError> for Error {
    fn from(_: crate::alloc::AllocError) -> Self {
        ENOMEM
    }
}

impl From<TryFromIntError> for Error {
    fn from(_: TryFromIntError) -> Self {
        EINVAL
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

pub struct KVec<T>(Vec<T>);
pub type KVVec<T> = KVec<T>;

impl<T> KVec<T> {
    pub fn with_capacity(capacity: usize, _: u32) -> Result<Self> {
        Ok(Self(Vec::with_capacity(capacity)))
    }

    pub fn from_elem(value: T, count: usize, _: u32) -> Result<Self>
    where
        T: Clone,
    {
        Ok(Self(vec![value; count]))
    }

    pub fn push_within_capacity(&mut self, value: T) -> Result {
        assert!(self.0.len() < self.0.capacity());
        self.0.push(value);
        Ok(())
    }
}

impl<T> Default for KVec<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for KVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for KVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

pub struct KBox<T>(Box<T>);

impl<T> KBox<T> {
    pub fn new(value: T, _: u32) -> Result<Self> {
        Ok(Self(Box::new(value)))
    }
}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
