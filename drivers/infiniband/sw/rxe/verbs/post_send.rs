// SPDX-License-Identifier: GPL-2.0

//! Turning a kernel consumer's `struct ib_send_wr` into a WQE of the send queue. Any context.

use kernel::prelude::*;
use rdma_kernel::{
    rdma::{
        ah::Operations as _,
        wr::{
            self,
            Remote,
            SendRequest, //
        },
    },
    refusal::Refusal,
};
use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    key::FastReg,
    qp::Qpn,
    wqe::{
        Atomic,
        ImmOrIeth,
        Local,
        Operation,
        Request, //
    },
};

use super::Rxe;
use crate::queue::sq::{
    KernelSq, //
    Operand,
};

#[inline]
pub(super) fn post_send(sq: &KernelSq, wr: SendRequest<'_, Rxe>) -> Result<(), Refusal> {
    let (signaled, solicited, fence) = (wr.signaled, wr.solicited, wr.fence);
    let ((operation, operand), sg_list) = wr.split(convert)?;
    let request = Request {
        operation,
        length: 0,
        signaled,
        solicited,
        fence,
    };
    sq.post(request, operand, sg_list)
}

#[inline]
fn convert(operation: wr::Operation<'_, Rxe>) -> Result<(Operation, Operand), Refusal> {
    let target = |remote: Remote| RemoteAddr {
        key: Key(remote.key),
        address: remote.address,
    };
    let imm_or_ieth =
        |immediate: Option<[u8; 4]>| immediate.map_or(ImmOrIeth::None, ImmOrIeth::Immediate);
    let plain = |operation| (operation, Operand::None);
    Ok(match operation {
        wr::Operation::Send { immediate } => plain(Operation::Send(imm_or_ieth(immediate))),
        wr::Operation::SendWithInvalidate { key } => {
            plain(Operation::Send(ImmOrIeth::Invalidate(Key(key))))
        }
        wr::Operation::Write { remote, immediate } => {
            plain(Operation::Write(target(remote), imm_or_ieth(immediate)))
        }
        wr::Operation::Read { remote } => plain(Operation::Read(target(remote))),
        wr::Operation::CompareSwap {
            remote,
            compare,
            swap,
        } => plain(Operation::Atomic(
            target(remote),
            Atomic::CompareSwap { compare, swap },
        )),
        wr::Operation::FetchAdd { remote, add } => {
            plain(Operation::Atomic(target(remote), Atomic::FetchAdd(add)))
        }
        wr::Operation::UdSend {
            immediate,
            ah,
            qpn,
            qkey,
        } => (
            Operation::Datagram {
                imm_or_ieth: imm_or_ieth(immediate),
                qpn: Qpn::new(qpn),
                qkey,
            },
            Operand::Datagram(*ah.address()),
        ),
        wr::Operation::LocalInv { key } => plain(Operation::Local(Local::Invalidate(Key(key)))),
        wr::Operation::RegMr {
            mr,
            key,
            access_flags,
            iova,
            length,
        } => (
            Operation::Local(Local::Register(FastReg {
                key: Key(key),
                access: Access(access_flags),
                start: iova,
                length,
            })),
            Operand::Register(mr.staged()?.clone()),
        ),
    })
}
