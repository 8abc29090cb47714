// SPDX-License-Identifier: GPL-2.0

//! A send queue, whose entries must mean what a plain reading of the ABI says.

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use rdma_kernel::rdma::{
    ah::AddressVector,
    qp::QpCap,
    udata::Udata,
    wr::QueueCap, //
};
use roce::{
    access::{
        Access,
        Key,
        PdId,
        RemoteAddr, //
    },
    fault::Status,
    key::Bind,
    qp::{
        Mtu,
        Qpn,
        Transport, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Local,
        Operation,
        Request, //
    },
};

use super::process::{
    contents,
    long,
    total,
    word,
    Abuse,
    Number,
    Process,
    CONSUMER, //
};
use crate::{
    device::{
        AhTable,
        Device,
        Port, //
    },
    queue::sq::{
        Operand,
        SendQueue,
        SendWqe,
        SqParams, //
    },
    script::Script,
};

const OPCODE: usize = 12;
const FLAGS: usize = 16;
const VALUE: usize = 20;
const ARGUMENTS: usize = 24;
const AH: usize = ARGUMENTS + 12;
const LENGTH: usize = 184;
const COUNT: usize = 196;
const DATA: usize = 208;
/// The PDs of the address handles. The QP's is 1.
const HANDLES: [u64; 3] = [1, 2, 1];
const MTU: u32 = 256;

#[derive(Arbitrary, Debug)]
struct Setup {
    datagrams: bool,
    signal_all: bool,
    entries: u8,
    sges: u8,
    inline: u16,
}

#[derive(Arbitrary, Debug)]
struct Post {
    opcode: Number,
    flags: Number,
    length: Number,
    count: Number,
    ah: Number,
    id: u64,
    /// The immediate data, then the arguments.
    fields: [u8; 36],
    data: Vec<[u8; 16]>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Post(Post),
    Fetch,
    Retire,
    Clear,
    Abuse(Abuse),
}

/// What a valid entry asks for.
struct Meaning<'a> {
    operation: Operation,
    length: u32,
    data: Option<&'a [u8]>,
}

fn operation(entry: &[u8], datagrams: bool) -> Option<Operation> {
    let at = |key| RemoteAddr {
        key: Key(word(entry, ARGUMENTS + key)),
        address: long(entry, ARGUMENTS),
    };
    let (opcode, value) = (word(entry, OPCODE), word(entry, VALUE));
    let imm_or_ieth = match opcode {
        1 | 3 => ImmOrIeth::Immediate(value.to_ne_bytes()),
        9 => ImmOrIeth::Invalidate(Key(value)),
        _ => ImmOrIeth::None,
    };
    let (compare, swap) = (long(entry, ARGUMENTS + 8), long(entry, ARGUMENTS + 16));
    Some(match opcode {
        0 | 1 => Operation::Write(at(8), imm_or_ieth),
        2 | 3 if datagrams => {
            HANDLES
                .get(word(entry, AH) as usize)
                .filter(|pd_id| **pd_id == 1)?;
            let (qpn, qkey) = (Qpn::new(word(entry, ARGUMENTS)), word(entry, ARGUMENTS + 4));
            Operation::Datagram {
                imm_or_ieth,
                qpn,
                qkey,
            }
        }
        2 | 3 | 9 => Operation::Send(imm_or_ieth),
        4 => Operation::Read(at(8)),
        5 => Operation::Atomic(at(24), Atomic::CompareSwap { compare, swap }),
        6 => Operation::Atomic(at(24), Atomic::FetchAdd(compare)),
        7 => Operation::Local(Local::Invalidate(Key(value))),
        8 => Operation::Local(Local::Bind(Bind {
            address: long(entry, ARGUMENTS),
            length: long(entry, ARGUMENTS + 8),
            mr_key: Key(word(entry, ARGUMENTS + 16)),
            mw_key: Key(word(entry, ARGUMENTS + 20) & !0xff | word(entry, ARGUMENTS + 24) & 0xff),
            access: Access(word(entry, ARGUMENTS + 28)),
        })),
        14 => Operation::Flush {
            target: at(12),
            placement: entry[ARGUMENTS + 16],
            level: entry[ARGUMENTS + 17],
        },
        15 => Operation::Atomic(at(8), Atomic::Write(long(entry, DATA))),
        _ => return None,
    })
}

/// Reads an entry that has `room` bytes for SGEs or inline data.
fn read(entry: &[u8], datagrams: bool, room: usize) -> Result<Meaning<'_>, Status> {
    let malformed = Status::LocalOperation;
    let operation = operation(entry, datagrams).ok_or(malformed)?;
    let (length, count) = (word(entry, LENGTH), word(entry, COUNT) as usize);
    let data = |size| entry[DATA..][..room].get(..size).ok_or(malformed);
    let inline = word(entry, FLAGS) & 8 != 0 || count == 0 && length != 0;
    let (length, data) = match word(entry, OPCODE) {
        7 | 8 => (0, None),
        14 => (length.into(), None),
        15 => (8, None),
        4..=6 if inline => return Err(malformed),
        _ if inline => (length.into(), Some(data(length as usize)?)),
        _ => (total(data(16 * count)?), Some(data(16 * count)?)),
    };
    let most = match operation {
        Operation::Datagram { .. } => MTU,
        _ => u32::MAX,
    };
    let meaning = Meaning {
        operation,
        length: length as u32,
        data,
    };
    (length <= most.into())
        .then_some(meaning)
        .ok_or(Status::LocalLength)
}

fn verify(entry: &[u8], request: &Request, wqe: &SendWqe, setup: &Setup, room: usize) {
    assert_eq!(wqe.id, long(entry, 0));
    let meaning = match read(entry, setup.datagrams, room) {
        Ok(meaning) => meaning,
        Err(status) => {
            let Operation::Invalid(malformed) = request.operation else {
                panic!("a malformed entry is accepted");
            };
            return assert_eq!(malformed.failure().0, status);
        }
    };
    assert_eq!(
        (request.operation, request.length),
        (meaning.operation, meaning.length)
    );
    let flag = |bit: u32| word(entry, FLAGS) & (1 << bit) != 0;
    assert_eq!(
        [request.fence, request.signaled, request.solicited],
        [flag(0), flag(1) || setup.signal_all, flag(2)]
    );
    if let Some(data) = meaning.data {
        assert_eq!(contents(&wqe.buffers), data);
    }
}

fn verify_operand(entry: &[u8], request: &Request, operand: &Operand) {
    match (request.operation, operand) {
        (Operation::Invalid(_), _) => {}
        (Operation::Datagram { .. }, Operand::Datagram(address)) => {
            assert_eq!(*address, AddressVector(word(entry, AH)))
        }
        (Operation::Datagram { .. }, _) => panic!("its detail is wrong"),
        (_, operand) => assert!(matches!(operand, Operand::None)),
    }
}

fn params(setup: &Setup) -> SqParams {
    SqParams {
        transport: if setup.datagrams {
            Transport::Ud
        } else {
            Transport::Rc
        },
        pd_id: PdId(1),
        signal_all: setup.signal_all,
    }
}

fn device() -> Device {
    let handles = HANDLES.into_iter().map(PdId).zip((0..).map(AddressVector));
    Device {
        ahs: AhTable(handles.collect()),
        port: Port(Mtu::fitting(MTU)),
    }
}

pub(super) fn check(mut script: Script<'_>) {
    let setup: Setup = script.take();
    let (entries, sges) = (u32::from(setup.entries % 20), u32::from(setup.sges % 33));
    let mut capacity = QpCap {
        send: QueueCap { entries, sges },
        inline: u32::from(setup.inline % 513),
    };
    let (device, udata) = (device(), Udata::default());
    let mut queue = SendQueue::new(params(&setup), &mut capacity, None, Some(&udata))
        .expect("it is within the limits");
    let room = capacity.inline as usize;
    assert!(room >= usize::from(setup.inline % 513).max(16 * sges as usize));
    let mut process = Process::map(&udata, CONSUMER, entries, DATA + room);
    let mut free: Vec<_> = (0..queue.max_outstanding())
        .map(|_| queue.new_wqe().expect("there is memory"))
        .collect();
    // The outstanding WQEs, each with its entry as it was when it was fetched.
    let mut outstanding: VecDeque<(SendWqe, Vec<u8>, Request)> = VecDeque::new();
    for step in script.steps() {
        let pending = process.pending().len();
        assert_eq!(
            queue.unfetched().waiting as usize,
            pending.saturating_sub(outstanding.len())
        );
        match step {
            Step::Post(post) => process.post(&[
                (0, &post.id.to_ne_bytes()),
                (OPCODE, &post.opcode.bytes()),
                (FLAGS, &post.flags.bytes()),
                (VALUE, &post.fields),
                (AH, &post.ah.bytes()),
                (LENGTH, &post.length.bytes()),
                (COUNT, &post.count.bytes()),
                (DATA, post.data.as_flattened()),
            ]),
            Step::Fetch if free.is_empty() => {}
            Step::Fetch => {
                let mut wqe = free.pop().expect("one is free");
                let index = process.driver + outstanding.len() as u32;
                let request = process.race(None, index, || queue.fetch(&mut wqe, &device));
                assert_eq!(request.is_some(), outstanding.len() < pending);
                match request {
                    Some(request) => outstanding.push_back((wqe, process.slot(index), request)),
                    None => free.push(wqe),
                }
            }
            Step::Retire => {
                if let Some((mut wqe, entry, request)) = outstanding.pop_front() {
                    process.expect(Some(1), &[], || queue.retire(&mut wqe));
                    verify(&entry, &request, &wqe, &setup, room);
                    assert!(wqe.buffers.finish().is_none());
                    free.push(wqe);
                }
            }
            Step::Clear => {
                free.extend(outstanding.drain(..).map(|(wqe, ..)| wqe));
                process.expect(Some(pending as u32), &[], || queue.clear());
            }
            Step::Abuse(abuse) => process.abuse(abuse),
        }
        for (wqe, entry, request) in &outstanding {
            verify_operand(entry, request, wqe.operand());
            verify(entry, request, wqe, &setup, room);
        }
    }
}
