// SPDX-License-Identifier: GPL-2.0

//! Headers and ICRCs, against packets that other implementations made.

mod captures;
mod ip_id;

use std::net::{
    Ipv4Addr,
    Ipv6Addr, //
};

use roce::{
    access::{
        Key,
        RemoteAddr, //
    },
    counter::Counter,
    qp::Transport,
    time::{
        self,
        MICROSECOND, //
    },
    wire::{
        FlowHeaders,
        Opcode,
        Outgoing,
        Packet,
        PacketKind,
        Pieces,
        MAX_HEADERS, //
    },
    wqe::ImmOrIeth,
};
use sim::{
    crc,
    cut,
    joined, //
};

/// Returns the flow's headers, the IPv4 ID and the UDP payload.
fn open(capture: &str) -> (FlowHeaders, u16, Vec<u8>) {
    let ip = hex::decode(capture).unwrap();
    let word = |at: usize| u16::from_be_bytes([ip[at], ip[at + 1]]);
    let ipv4 =
        |at: usize| Ipv4Addr::from(<[u8; 4]>::try_from(&ip[at..at + 4]).unwrap()).to_ipv6_mapped();
    let ipv6 = |at: usize| Ipv6Addr::from(<[u8; 16]>::try_from(&ip[at..at + 16]).unwrap());
    let (source, destination, id, fragment, udp) = match ip[0] >> 4 {
        4 => (ipv4(12), ipv4(16), word(4), word(6), 20),
        _ => (ipv6(8), ipv6(24), 0, 0, 40),
    };
    (
        FlowHeaders {
            source,
            destination,
            source_port: word(udp),
            fragment,
        },
        id,
        ip[udp + 8..].to_vec(),
    )
}

fn parse(capture: &str) -> Packet<'static> {
    Packet::parse(&*open(capture).2.leak(), 0).unwrap()
}

#[test]
fn the_icrc_covers_every_bit_but_those_of_the_congestion_byte() {
    for (flow_headers, id, bytes) in captures::ALL.map(open) {
        let seed = flow_headers.seed(crc);
        assert!(seed.verify(id, &bytes, crc));
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(seed.verify(id, &damaged, crc), bit / 8 == 4, "bit {bit}");
        }
        let ipv6 = flow_headers.source.to_ipv4_mapped().is_none();
        assert_eq!(seed.verify(id + 1, &bytes, crc), ipv6);
    }
}

#[test]
fn what_is_parsed_is_emitted_and_sealed_the_same() {
    for (flow_headers, id, bytes) in captures::ALL.map(open) {
        let Packet {
            opcode,
            header,
            payload,
            ..
        } = Packet::parse(&bytes, 0).unwrap();
        let packet = Outgoing {
            opcode,
            header,
            payload: payload.len() as u32,
            count: 1,
        };
        let mut ours = vec![0xee; packet.size()];
        packet
            .emit(0, &mut ours)
            .unwrap()
            .copy_from_slice(&joined(payload));
        // Like NICs, we set the migration bit, which the C driver leaves clear.
        ours[1] &= !0x40;
        flow_headers.seed(crc).write_icrc(id, &mut ours, crc);
        assert_eq!(ours, bytes, "{opcode:?}");
    }
}

#[test]
fn fields_have_the_values_that_were_sent() {
    let send = parse(captures::SEND);
    assert_eq!(
        (send.header.qpn.get(), send.header.psn.get()),
        (17, 4_296_170)
    );
    assert_eq!(
        (
            send.opcode.kind,
            send.header.ack_request,
            send.payload.len()
        ),
        (PacketKind::Send, true, 5)
    );
    let ack = parse(captures::ACK).header;
    assert_eq!((ack.syndrome, ack.msn, ack.ack_request), (0x1f, 1, false));
    let write = parse(captures::WRITE_WITH_IMMEDIATE);
    assert_eq!(
        (
            write.header.length,
            write.header.imm_or_ieth,
            write.payload.len()
        ),
        (6, ImmOrIeth::Immediate([0; 4]), 6)
    );
    let read = parse(captures::READ).header;
    assert_eq!(
        (read.target, read.length),
        (
            RemoteAddr {
                key: Key(0x4fa),
                address: 0x55d4_65b6_5000
            },
            513
        )
    );
    let add = parse(captures::FETCH_ADD).header;
    assert_eq!((add.target.key, add.value, add.compare), (Key(0x650), 1, 0));
    assert_eq!(
        parse(captures::ATOMIC_ACK).header.value,
        0xb510_ead3_7442_45b5
    );
    let datagram = parse(captures::DATAGRAM);
    assert_eq!(
        (
            datagram.header.qkey,
            datagram.header.source.get(),
            datagram.payload.len()
        ),
        (0x1111_1111, 22, 7)
    );
    assert_eq!(
        parse(captures::UC_WRITE).opcode.transport,
        Some(Transport::Uc)
    );
    assert_eq!(parse(captures::CNP).opcode.kind, PacketKind::Cnp);
}

#[test]
fn a_packet_that_is_cut_within_its_headers_is_dropped() {
    for (_, _, bytes) in captures::ALL.map(open) {
        let headers = usize::from(Opcode::parse(bytes[0]).unwrap().size);
        for size in 0..headers + 4 {
            assert_eq!(
                Packet::parse(&bytes[..size], 0).err(),
                Some(Counter::DropLength)
            );
        }
    }
}

#[test]
fn a_packet_reads_the_same_wherever_it_is_cut() {
    for (flow_headers, id, mut bytes) in captures::ALL.map(open) {
        let seed = flow_headers.seed(crc);
        // Most captures are too short to be cut.
        if !Packet::parse(&bytes, 0).unwrap().payload.is_empty() {
            bytes.extend(1..=40);
            seed.write_icrc(id, &mut bytes, crc);
        }
        let whole = Packet::parse(&bytes, 0).unwrap();
        let places = 0..=bytes.len().saturating_sub(MAX_HEADERS);
        for (one, other) in places
            .clone()
            .flat_map(|one| places.clone().map(move |other| (one, other)))
        {
            let (first, rest) = cut(&bytes, [one, other]);
            let pieces = Pieces::new(first, &rest);
            let packet = Packet::parse(pieces, 0).unwrap();
            assert_eq!(packet.header, whole.header);
            assert_eq!(joined(packet.payload), whole.payload.first());
            assert!(seed.verify(id, pieces, crc));

            let mut damaged = bytes.clone();
            damaged[bytes.len() - 1 - other] ^= 1;
            let (first, rest) = cut(&damaged, [one, other]);
            assert!(!seed.verify(id, Pieces::new(first, &rest), crc));
        }
    }
}

#[test]
fn no_opcode_has_longer_headers_than_are_kept_in_one_piece() {
    let sizes = (0..=255)
        .filter_map(Opcode::parse)
        .map(|opcode| opcode.size);
    assert_eq!(sizes.max().map(usize::from), Some(MAX_HEADERS));
}

#[test]
fn each_opcode_is_found_by_its_properties() {
    let opcodes: Vec<_> = (0..=255).filter_map(Opcode::parse).collect();
    assert_eq!(opcodes.len(), 25 + 12 + 2 + 1);
    for opcode in opcodes {
        let found = Opcode::find(
            opcode.transport.unwrap_or(Transport::Rc),
            opcode.kind,
            opcode.position,
            opcode.imm_or_ieth_kind,
        );
        assert_eq!(found.map(|found| found.code), Some(opcode.code));
    }
}

#[test]
fn timer_codes_have_the_values_of_the_specification() {
    for (code, microseconds) in [
        (0, 655_360),
        (1, 10),
        (2, 20),
        (3, 30),
        (4, 40),
        (5, 60),
        (12, 640),
        (31, 491_520),
    ] {
        assert_eq!(time::rnr_wait(code), microseconds * MICROSECOND);
    }
    assert_eq!(
        [0, 1, 14].map(time::ack_timeout),
        [None, Some(16_777_216), Some(67_108_864)]
    );
}
