// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's send request, once it is parsed.

use kernel::prelude::*;

use super::SgList;
use crate::{
    rdma::Driver,
    refusal::Refusal, //
};

/// The remote memory of an RDMA or atomic operation.
#[derive(Clone, Copy)]
pub struct Remote {
    /// The address of the first byte.
    pub address: u64,
    /// The remote key.
    pub key: u32,
}

/// What a kernel consumer's send request does.
#[expect(missing_docs, reason = "the names of the verbs interface")]
pub enum Operation<'a, D: Driver> {
    Send {
        immediate: Option<[u8; 4]>,
    },
    SendWithInvalidate {
        key: u32,
    },
    UdSend {
        immediate: Option<[u8; 4]>,
        ah: &'a D::Ah,
        qpn: u32,
        qkey: u32,
    },
    Write {
        remote: Remote,
        immediate: Option<[u8; 4]>,
    },
    Read {
        remote: Remote,
    },
    CompareSwap {
        remote: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd {
        remote: Remote,
        add: u64,
    },
    LocalInv {
        key: u32,
    },
    RegMr {
        mr: &'a D::Mr,
        key: u32,
        access_flags: u32,
        iova: u64,
        length: u64,
    },
}

/// A kernel consumer's send request.
pub struct SendRequest<'a, D: Driver> {
    pub(super) operation: Operation<'a, D>,
    /// Whether success makes a completion.
    pub signaled: bool,
    /// Whether the receiver is to get a solicited event.
    pub solicited: bool,
    /// Whether it is fenced.
    pub fence: bool,
    pub(super) sg_list: SgList<'a>,
}

impl<'a, D: Driver> SendRequest<'a, D> {
    /// Returns what `convert` makes of the operation, and the buffers.
    ///
    /// Once the buffers are stored, the request can complete on another CPU, and the consumer can
    /// destroy its AH or MR. So the references to those end here.
    #[inline]
    pub fn split<T>(
        self,
        convert: impl FnOnce(Operation<'_, D>) -> Result<T, Refusal>,
    ) -> Result<(T, SgList<'a>), Refusal> {
        Ok((convert(self.operation)?, self.sg_list))
    }
}
