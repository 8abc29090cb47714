// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of types 1 and 2B. They are bound through a send queue: see [`roce::key`].

use kernel::prelude::*;
use rdma_kernel::{
    rdma::mw::{
        MwType,
        Operations, //
    },
    refusal::Refusal,
};
use roce::{
    access::{
        Access,
        Key,
        KeyAttributes, //
    },
    key::KeyType,
};

use super::{
    pd::Pd,
    Rxe, //
};
use crate::{
    device::limits::Object,
    mem::{
        Backing,
        KeyOwner, //
    },
};

pub(crate) struct Mw(KeyOwner);

impl Operations<Rxe> for Mw {
    fn create(pd: &Pd, mw_type: MwType) -> Result<Self, Refusal> {
        let quota = pd.quota_for(Object::Mw)?;
        let attributes = KeyAttributes {
            key: Key(0),
            pd_id: pd.id,
            access: Access::NONE,
            start: 0,
            length: 0,
        };
        let key_type = match mw_type {
            MwType::One => KeyType::Type1Mw,
            MwType::Two => KeyType::Type2Mw(None),
        };
        KeyOwner::new(
            &pd.keys,
            (quota, pd.user),
            key_type,
            attributes,
            Backing::Window(None),
        )
        .map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key.0
    }
}
