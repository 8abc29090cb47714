// SPDX-License-Identifier: GPL-2.0

//! The requests of one end, and what must come of them if nobody but the network interferes.

use std::ops::Range;

use roce::{
    access::RemoteAddr,
    fault::Status,
    qp::{
        Qpn,
        Transport, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Malformed,
        Operation,
        Request, //
    },
};
use sim::KEY;

use super::{
    keys::{
        key,
        Keys, //
    },
    side::{
        Side,
        QKEY, //
    },
    steps::{
        ImmOrIethChoice,
        Post,
        Verb, //
    },
};

/// An offset that is in no memory.
pub(super) const NOWHERE: usize = 1 << 40;
/// Limits that keep the time for one input short.
const MAX_REQUESTS: usize = 200;
const MAX_PACKETS: u32 = 600;

struct Entry {
    request: Request,
    local: Range<usize>,
    /// The peer's memory, if the request's R_Key and range are valid.
    remote: Option<Range<usize>>,
}

#[derive(Default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
    packets: u32,
}

fn imm_or_ieth(choice: ImmOrIethChoice) -> ImmOrIeth {
    match choice {
        ImmOrIethChoice::None => ImmOrIeth::None,
        ImmOrIethChoice::Immediate(byte) => ImmOrIeth::Immediate([byte, 1, 2, 3]),
        ImmOrIethChoice::Invalidate(number) => ImmOrIeth::Invalidate(key(number)),
    }
}

fn operation(verb: Verb, target: RemoteAddr, length: usize, keys: &Keys) -> Operation {
    match verb {
        Verb::Send(choice) => Operation::Send(imm_or_ieth(choice)),
        Verb::Datagram(choice, qkey) => Operation::Datagram {
            imm_or_ieth: imm_or_ieth(choice),
            qpn: Qpn::new(16),
            qkey: [QKEY, 1 << 31, 0][usize::from(qkey) % 3],
        },
        Verb::Write(choice) => Operation::Write(target, imm_or_ieth(choice)),
        Verb::Read => Operation::Read(target),
        Verb::FetchAdd => Operation::Atomic(target, Atomic::FetchAdd(1)),
        Verb::CompareSwap => {
            let (compare, swap) = (u64::MAX, 0);
            Operation::Atomic(target, Atomic::CompareSwap { compare, swap })
        }
        Verb::AtomicWrite => Operation::Atomic(target, Atomic::Write(target.address)),
        Verb::Flush(placement, level) => Operation::Flush {
            target,
            placement: placement ^ 1,
            level,
        },
        Verb::Local(change) => Operation::Local(keys.local(change, length)),
        Verb::Malformed => Operation::Invalid(Malformed::NoAh),
    }
}

impl Ledger {
    pub(super) fn post(&mut self, post: &Post, near: &mut Side, far: &mut Side) {
        let length = near.bytes(post.size);
        let size = length.min(near.longest());
        self.packets += near.attributes.mtu.packets(size as u32);
        if self.entries.len() >= MAX_REQUESTS || self.packets > MAX_PACKETS {
            return;
        }
        let start = self.entries.len();
        let remote = match post.verb {
            Verb::Write(_) => far.end.ops.allocate(size),
            Verb::AtomicWrite => far.end.ops.allocate(8),
            Verb::FetchAdd | Verb::CompareSwap => far.counter.clone(),
            _ => start..start + size,
        };
        assert!(start + size <= near.constant.end);
        // An overlong request has no memory of its own, so it must not overwrite that of others.
        let valid = post.remote_choice.is_none() && size == length;
        let target = match post.remote_choice {
            Some(remote_choice) => far.keys.target(remote_choice),
            None => RemoteAddr {
                key: if valid { KEY } else { key(0) },
                address: remote.start as u64,
            },
        };
        let request = Request {
            operation: operation(post.verb, target, length, &near.keys),
            length: length as u32,
            signaled: true,
            solicited: post.solicited,
            fence: post.fence,
        };
        let buffer = match request.operation.is_rd_atomic() {
            _ if post.bad_buffer || size < length => NOWHERE,
            true => near.end.ops.allocate(size).start,
            false => start,
        };
        near.post(request, buffer);
        self.entries.push(Entry {
            request,
            local: buffer..buffer + length,
            remote: valid.then_some(remote),
        });
    }

    /// Returns the size of the longest request.
    pub(super) fn longest(&self) -> usize {
        let lengths = self.entries.iter().map(|entry| entry.local.len());
        lengths.max().unwrap_or(0)
    }

    pub(super) fn verify(&self, near: &Side, far: &Side) {
        self.verify_receives(near, far);
        if near.attributes.transport == Transport::Rc {
            self.verify_requests(near, far);
        }
    }

    /// Each message that arrived was sent, and over RC in this order, once, with none left out.
    fn verify_receives(&self, near: &Side, far: &Side) {
        let transport = near.attributes.transport;
        let (near, far) = (&near.end.ops, &far.end.ops);
        let header = if transport == Transport::Ud { 40 } else { 0 };
        let mut messages = self.entries.iter().enumerate().filter_map(|(id, entry)| {
            Some(match entry.request.operation {
                Operation::Send(imm_or_ieth) | Operation::Datagram { imm_or_ieth, .. } => {
                    (id, entry, imm_or_ieth, false)
                }
                Operation::Write(_, imm_or_ieth @ ImmOrIeth::Immediate(_)) => {
                    (id, entry, imm_or_ieth, true)
                }
                _ => return None,
            })
        });
        let arrived = far.received.iter();
        for (buffer, got) in arrived.filter(|(_, got)| got.status == Status::Success) {
            let is_it =
                |(_, entry, imm_or_ieth, is_write_with_imm): (usize, &Entry, ImmOrIeth, bool)| {
                    let data = || &far.memory[buffer.start + header..][..entry.local.len()];
                    (got.imm_or_ieth, got.is_write_with_imm, got.solicited)
                        == (imm_or_ieth, is_write_with_imm, entry.request.solicited)
                        && got.length as usize == header + entry.local.len()
                        && (is_write_with_imm
                            || entry.local.is_empty()
                            || near.memory.get(entry.local.clone()) == Some(data()))
                };
            let known = match transport {
                Transport::Rc => messages.next().is_some_and(is_it),
                _ => messages.clone().any(is_it),
            };
            assert!(known, "{got:?} was not sent so");
        }
        if let Some((id, ..)) = messages.next().filter(|_| transport == Transport::Rc) {
            assert_ne!(near.sent[id].1, Status::Success, "it never arrived");
        }
    }

    /// Checks that what succeeded was executed once, and that no valid request was refused.
    fn verify_requests(&self, near: &Side, far: &Side) {
        let (near, far, counter) = (&near.end.ops, &far.end.ops, &far.counter);
        let (mut added, mut doubtful) = (0u64, 0);
        for (entry, (_, status)) in self.entries.iter().zip(&near.sent) {
            assert_ne!(*status, Status::BadResponse);
            let (Some(remote), operation) = (&entry.remote, entry.request.operation) else {
                continue;
            };
            let adds = matches!(operation, Operation::Atomic(_, Atomic::FetchAdd(_)));
            if *status != Status::Success {
                doubtful += u64::from(adds);
                let refused = match operation {
                    // These depend on the receive, or on a right that `KEY` lacks.
                    Operation::Send(_)
                    | Operation::Write(_, ImmOrIeth::Immediate(_))
                    | Operation::Flush { placement: 2.., .. } => false,
                    _ => (9..=11).contains(&(*status as u8)),
                };
                assert!(!refused, "{operation:?} ended with {status:?}");
                continue;
            }
            let (local, remote) = (
                near.memory.get(entry.local.clone()).unwrap_or_default(),
                &far.memory[remote.clone()],
            );
            match operation {
                Operation::Read(_) | Operation::Write(..) => assert!(local == remote),
                Operation::Atomic(_, Atomic::Write(value)) => {
                    assert_eq!(remote, value.to_ne_bytes())
                }
                Operation::Atomic(..) => {
                    assert_eq!(near.memory[entry.local.start..][..8], added.to_ne_bytes())
                }
                _ => {}
            }
            added += u64::from(adds);
        }
        let count = far.memory[counter.clone()].try_into().expect("a word");
        assert!((added..=added + doubtful).contains(&u64::from_ne_bytes(count)));
    }
}
