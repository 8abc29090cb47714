// SPDX-License-Identifier: GPL-2.0

//! Parsing a WQE in the send ring of userspace. Any context.
//!
//! Userspace can change the WQE meanwhile, so each byte is copied once and only the copy is used.

use core::mem::offset_of;

use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu, //
    },
};
use rdma_kernel::{
    rdma::wr::Sge,
    shared_slice::SharedSlice, //
};
use roce::{
    access::{
        Access,
        Key,
        RemoteAddr, //
    },
    key::Bind,
    qp::{
        Qpn,
        Transport, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Local,
        Malformed,
        Operation,
        Request, //
    },
};
use zerocopy::{
    transmute,
    FromZeros, //
};

use super::{
    Operand,
    SendWqe,
    SqParams, //
};
use crate::{
    abi::{
        self,
        opcode,
        send_flag,
        SendEntry,
        SendSizes, //
    },
    device::Device,
};

/// Copies the entry at the start of `slot` to `wqe`, and returns what it asks for.
#[inline]
pub(super) fn parse(
    slot: SharedSlice<'_>,
    wqe: &mut SendWqe,
    qp: &SqParams,
    device: &Device,
) -> Result<Request, Malformed> {
    // A reset discards WQEs without retiring them, so this one may still have an operand.
    wqe.set_operand(Operand::None);
    let (mut entry, mut sizes) = (SendEntry::new_zeroed(), SendSizes::new_zeroed());
    slot.read(entry.as_mut_bytes());
    // A slot always has room for a whole entry.
    let truncated = Malformed::Opcode(entry.opcode);
    slot.skip(SendEntry::SIZES)
        .ok_or(truncated)?
        .read(sizes.as_mut_bytes());
    wqe.id = entry.id;
    let data = slot.skip(SendEntry::DATA).ok_or(truncated)?;
    let operation = operation(&entry, data, wqe, qp, device)?;

    let has = |flag| entry.flags & flag != 0;
    let length = match operation {
        Operation::Local(_) => 0,
        Operation::Flush { .. } => sizes.length,
        Operation::Atomic(_, Atomic::Write(_)) => 8,
        _ => {
            // The provider's `ibv_wr_*` calls do not set the inline flag, and get the total length
            // of the SGEs wrong. So that total is added up here.
            let inline = has(send_flag::INLINE) || sizes.sges == 0 && sizes.length != 0;
            if inline && operation.is_rd_atomic() {
                return Err(Malformed::InlineResult);
            }
            let size = if inline {
                sizes.length as usize
            } else {
                size_of::<Sge>().saturating_mul(sizes.sges as usize)
            };
            data.read(wqe.buffers.reset_for(size, inline).ok_or(match inline {
                true => Malformed::Inline(sizes.length),
                false => Malformed::Sges(sizes.sges),
            })?);
            wqe.buffers
                .length()
                .try_into()
                .map_err(|_| Malformed::Length)?
        }
    };
    Ok(Request {
        operation,
        length,
        signaled: has(send_flag::SIGNALED),
        solicited: has(send_flag::SOLICITED),
        fence: has(send_flag::FENCE),
    })
}

/// Returns whether the entry at the start of `slot` asks for a completion, and its length as the
/// provider has counted it. Both are only hints.
#[inline]
pub(super) fn peek(slot: SharedSlice<'_>) -> Option<(bool, u32)> {
    let word = |offset| Some(slot.skip(offset)?.atomic_u32()?.load(Relaxed));
    let flags = word(offset_of!(SendEntry, flags))?;
    let length = word(SendEntry::SIZES.wrapping_add(offset_of!(SendSizes, length)))?;
    Some((flags & send_flag::SIGNALED != 0, length))
}

#[inline]
fn operation(
    entry: &SendEntry,
    data: SharedSlice<'_>,
    wqe: &mut SendWqe,
    qp: &SqParams,
    device: &Device,
) -> Result<Operation, Malformed> {
    let target = |key, address| RemoteAddr {
        key: Key(key),
        address,
    };
    let rdma: abi::RdmaArguments = transmute!(entry.arguments);
    let rdma = target(rdma.key, rdma.address);
    let imm_or_ieth = match entry.opcode {
        opcode::SEND_WITH_IMMEDIATE | opcode::WRITE_WITH_IMMEDIATE => {
            ImmOrIeth::Immediate(entry.ex.to_ne_bytes())
        }
        opcode::SEND_WITH_INVALIDATE => ImmOrIeth::Invalidate(Key(entry.ex)),
        _ => ImmOrIeth::None,
    };
    Ok(match entry.opcode {
        opcode::SEND | opcode::SEND_WITH_IMMEDIATE if qp.transport == Transport::Ud => {
            let datagram: abi::DatagramArguments = transmute!(entry.arguments);
            let rcu = rcu::read_lock();
            let found = device.ahs.get(datagram.ah, &rcu);
            let (_, address) = found
                .filter(|(pd_id, _)| *pd_id == qp.pd_id)
                .ok_or(Malformed::NoAh)?;
            wqe.set_operand(Operand::Datagram(*address));
            Operation::Datagram {
                imm_or_ieth,
                qpn: Qpn::new(datagram.qpn),
                qkey: datagram.qkey,
            }
        }
        opcode::SEND | opcode::SEND_WITH_IMMEDIATE | opcode::SEND_WITH_INVALIDATE => {
            Operation::Send(imm_or_ieth)
        }
        opcode::WRITE | opcode::WRITE_WITH_IMMEDIATE => Operation::Write(rdma, imm_or_ieth),
        opcode::READ => Operation::Read(rdma),
        opcode::COMPARE_SWAP | opcode::FETCH_ADD => {
            let atomic: abi::AtomicArguments = transmute!(entry.arguments);
            let change = match entry.opcode {
                opcode::FETCH_ADD => Atomic::FetchAdd(atomic.compare_or_add),
                _ => Atomic::CompareSwap {
                    compare: atomic.compare_or_add,
                    swap: atomic.swap,
                },
            };
            Operation::Atomic(target(atomic.key, atomic.address), change)
        }
        opcode::ATOMIC_WRITE => {
            let mut value = 0u64;
            data.read(value.as_mut_bytes());
            Operation::Atomic(rdma, Atomic::Write(value))
        }
        opcode::FLUSH => {
            let flush: abi::FlushArguments = transmute!(entry.arguments);
            Operation::Flush {
                target: target(flush.key, flush.address),
                placement: flush.placement,
                level: flush.level,
            }
        }
        opcode::INVALIDATE => Operation::Local(Local::Invalidate(Key(entry.ex))),
        opcode::BIND => {
            let bind: abi::BindArguments = transmute!(entry.arguments);
            Operation::Local(Local::Bind(Bind {
                address: bind.address,
                length: bind.length,
                mr_key: Key(bind.mr_lkey),
                mw_key: Key(bind.mw_rkey).with_byte_of(Key(bind.key)),
                access: Access(bind.access),
            }))
        }
        opcode => return Err(Malformed::Opcode(opcode)),
    })
}
