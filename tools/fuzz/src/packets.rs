// SPDX-License-Identifier: GPL-2.0

//! Any bytes as a UDP payload, against a second parser that is written plainly from the IBTA.

use std::net::{
    Ipv4Addr,
    Ipv6Addr, //
};

use arbitrary::{
    Arbitrary,
    Unstructured, //
};
use roce::{
    access::Key,
    fault::Syndrome,
    psn::Psn,
    qp::Qpn,
    wire::{
        self,
        FlowHeaders,
        Half,
        Header,
        Outgoing,
        Packet,
        Pieces, //
    },
    wqe::ImmOrIeth,
};
use sim::{
    crc,
    cut,
    joined, //
};

const ATOMIC_WRITE: u8 = 0x1d;
const CNP: u8 = 0x81;

/// The IP and UDP headers and the buffers that the packet came in.
#[derive(Arbitrary, Debug)]
struct Carrier {
    ipv4: bool,
    addresses: [[u8; 16]; 2],
    port: u16,
    fragment: u16,
    id: u16,
    traffic_class: u8,
    /// A byte to change in a second packet, and how.
    change: (u8, u8),
    /// Where the NIC's buffers end.
    cuts: [u8; 2],
}

/// What can follow a BTH.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Deth,
    Feth,
    Reth,
    AtomicEth,
    Aeth,
    AtomicAckEth,
    Immediate,
    Ieth,
    Reserved,
    Payload,
}

fn parts(code: u8) -> Option<&'static [Part]> {
    use Part::*;
    Some(match code {
        0x00..=0x02 | 0x04 | 0x07 | 0x08 | 0x0e => &[Payload],
        0x03 | 0x05 | 0x09 => &[Immediate, Payload],
        0x06 | 0x0a | ATOMIC_WRITE => &[Reth, Payload],
        0x0b => &[Reth, Immediate, Payload],
        0x0c => &[Reth],
        0x0d | 0x0f | 0x10 => &[Aeth, Payload],
        0x11 => &[Aeth],
        0x12 => &[Aeth, AtomicAckEth],
        0x13 | 0x14 => &[AtomicEth],
        0x16 | 0x17 => &[Ieth, Payload],
        0x1c => &[Feth, Reth],
        0x20..=0x2b => return parts(code - 0x20),
        0x64 => &[Deth, Payload],
        0x65 => &[Deth, Immediate, Payload],
        CNP => &[Reserved],
        _ => return None,
    })
}

/// Takes a big-endian number of `size` bytes off the front.
fn take(bytes: &mut &[u8], size: usize) -> Option<u64> {
    let field;
    (field, *bytes) = bytes.split_at_checked(size)?;
    let push = |value: u64, byte: &u8| (value << 8) | u64::from(*byte);
    Some(field.iter().fold(0, push))
}

/// Returns the headers and the payload of a valid packet.
fn read(packet: &[u8]) -> Option<(Header, &[u8])> {
    let (rest, mut header) = (&mut { packet }, Header::default());
    let (code, flags, pkey) = (take(rest, 1)? as u8, take(rest, 1)?, take(rest, 2)?);
    let parts = parts(code)?;
    header.solicited = flags >> 7 == 1;
    header.migreq_clear = flags & 0x40 == 0 && code != CNP;
    header.qpn = Qpn::new(take(rest, 4)? as u32);
    header.ack_request = take(rest, 1)? >> 7 == 1;
    header.psn = Psn::new(take(rest, 3)? as u32);
    for part in parts {
        if matches!(part, Part::Reth | Part::AtomicEth) {
            header.target.address = take(rest, 8)?;
            header.target.key = Key(take(rest, 4)? as u32);
        }
        match part {
            Part::Deth => {
                header.qkey = take(rest, 4)? as u32;
                header.source = Qpn::new(take(rest, 4)? as u32);
            }
            Part::Feth => header.flush = take(rest, 4)? as u8,
            Part::Reth => header.length = take(rest, 4)? as u32,
            Part::AtomicEth => (header.value, header.compare) = (take(rest, 8)?, take(rest, 8)?),
            Part::Aeth => {
                (header.syndrome, header.msn) = (take(rest, 1)? as u8, take(rest, 3)? as u32)
            }
            Part::AtomicAckEth => header.value = take(rest, 8)?,
            Part::Immediate => {
                header.imm_or_ieth = ImmOrIeth::Immediate((take(rest, 4)? as u32).to_be_bytes())
            }
            Part::Ieth => header.imm_or_ieth = ImmOrIeth::Invalidate(Key(take(rest, 4)? as u32)),
            Part::Reserved => *rest = rest.get(16..)?,
            Part::Payload => {}
        }
    }
    let padding = (flags >> 4) as usize & 3;
    let payload = &rest[..rest.len().checked_sub(padding + 4)?];
    let valid = flags & 15 == 0
        && pkey & 0x7fff == 0x7fff
        && packet.len() % 4 == 0
        && (payload.is_empty() || parts.contains(&Part::Payload));
    valid.then_some((header, payload))
}

/// Computes the ICRC the long way, over whole headers.
fn icrc(flow_headers: &FlowHeaders, id: u16, body: &[u8]) -> [u8; 4] {
    let (from, to, udp) = (
        flow_headers.source,
        flow_headers.destination,
        body.len() as u16 + 12,
    );
    let mut all = vec![0xff; 8];
    if let (Some(from), Some(to)) = (from.to_ipv4_mapped(), to.to_ipv4_mapped()) {
        let words = [0x45ff, udp + 20, id, flow_headers.fragment, 0xff11, 0xffff];
        all.extend(words.map(u16::to_be_bytes).as_flattened());
        all.extend([from.octets(), to.octets()].as_flattened());
    } else {
        let words = [0x6fff, 0xffff, udp, 0x11ff];
        all.extend(words.map(u16::to_be_bytes).as_flattened());
        all.extend([from.octets(), to.octets()].as_flattened());
    }
    let words = [flow_headers.source_port, 4791, udp, 0xffff];
    all.extend(words.map(u16::to_be_bytes).as_flattened());
    let congestion = all.len() + 4;
    all.extend(body);
    all[congestion] = 0xff;
    crc32fast::hash(&all).to_le_bytes()
}

fn check_icrc(carrier: &Carrier, bytes: &[u8]) {
    let [source, destination] = carrier.addresses.map(|all @ [a, b, c, d, ..]| {
        if carrier.ipv4 {
            Ipv4Addr::new(a, b, c, d).to_ipv6_mapped()
        } else {
            Ipv6Addr::from(all)
        }
    });
    let flow_headers = FlowHeaders {
        source,
        destination,
        source_port: carrier.port,
        fragment: carrier.fragment,
    };
    let (seed, mut sealed) = (flow_headers.seed(crc), bytes.to_vec());
    seed.write_icrc(carrier.id, &mut sealed, crc);
    let (first, rest) = cut(bytes, carrier.cuts.map(usize::from));
    let intact = seed.verify(carrier.id, Pieces::new(first, &rest), crc);
    assert_eq!(intact, bytes.len() >= 4 && sealed == bytes);
    if let Some((body, _)) = bytes.split_last_chunk::<4>().filter(|_| bytes.len() >= 16) {
        assert_eq!(
            sealed,
            [body, &icrc(&flow_headers, carrier.id, body)].concat()
        );
    }
}

/// What is emitted again must read the same, and keep nothing of the buffer's earlier contents.
fn check_round_trip(packet: &Packet<'_>, index: u32) {
    let payload = joined(packet.payload);
    let mut outgoing = Outgoing {
        opcode: packet.opcode,
        header: packet.header,
        payload: payload.len() as u32,
        count: 1,
    };
    if packet.opcode.code == ATOMIC_WRITE {
        let Ok(data) = payload[..].try_into() else {
            return;
        };
        (outgoing.header.value, outgoing.payload) = (u64::from_ne_bytes(data), 0);
    }
    let [ours, again] = [0x00, 0xff].map(|stale| {
        let mut bytes = vec![stale; outgoing.size()];
        let room = outgoing.emit(index, &mut bytes).expect("the size is right");
        room.copy_from_slice(&payload[..outgoing.payload as usize]);
        bytes
    });
    assert_eq!(ours, again, "stale bytes would leave");
    let header = Header {
        psn: Psn::new(packet.header.psn.get() + index),
        solicited: packet.header.solicited && packet.opcode.code != CNP,
        ..packet.header
    };
    assert_eq!(ours[0], packet.opcode.code);
    assert_eq!(read(&ours), Some((header, &payload[..])));
}

pub fn check(data: &[u8]) {
    let mut input = Unstructured::new(data);
    let carrier = Carrier::arbitrary(&mut input).expect("missing bytes count as zeros");
    let bytes = input.take_rest();
    check_icrc(&carrier, bytes);

    let mut other = bytes.to_vec();
    if let Some(byte) = other.get_mut(usize::from(carrier.change.0)) {
        *byte ^= carrier.change.1;
    }
    if wire::bth_prefix(bytes) == wire::bth_prefix(&other) {
        assert_eq!(wire::peek(bytes), wire::peek(&other));
    }

    let (first, rest) = cut(bytes, carrier.cuts.map(usize::from));
    let parsed = Packet::parse(Pieces::new(first, &rest), carrier.traffic_class).ok();
    let found = parsed.map(|packet| (packet.header, joined(packet.payload)));
    assert_eq!(
        found,
        read(bytes).map(|(header, data)| (header, data.to_vec()))
    );
    let Some(packet) = parsed else {
        return;
    };
    let half = match bytes[0] {
        0x0d..=0x12 | CNP => Half::Requester,
        _ => Half::Responder,
    };
    assert_eq!(wire::peek(bytes), Ok((packet.header.qpn, half)));
    assert_eq!(packet.congested, carrier.traffic_class % 4 == 3);
    if let Some(syndrome) = Syndrome::parse(packet.header.syndrome) {
        // Only the credit count of an ACK is lost.
        assert_eq!(syndrome.emit(), packet.header.syndrome.max(0x1f));
    }
    check_round_trip(&packet, carrier.id.into());
}
