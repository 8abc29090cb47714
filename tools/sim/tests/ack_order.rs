// SPDX-License-Identifier: GPL-2.0

//! The ACK of a message leaves before a reply that the receiving program posts.

use roce::{
    access::RemoteAddr,
    qp::Transport,
    time::{
        MICROSECOND,
        SECOND, //
    },
    wire::{
        Packet,
        PacketKind, //
    },
    wqe::{
        ImmOrIeth,
        Operation, //
    },
    StateMachine,
    Verdict, //
};
use sim::{
    Frame,
    LinkModel,
    World,
    KEY, //
};

const SEND: Operation = Operation::Send(ImmOrIeth::None);
const READ: Operation = Operation::Read(RemoteAddr {
    key: KEY,
    address: 0,
});

fn connected() -> World {
    let link_model = LinkModel {
        delay: 10 * MICROSECOND,
        ..LinkModel::default()
    };
    let mut world = World::new(0, link_model);
    for end in world.connect(World::attributes(Transport::Rc), 0) {
        end.ops.allocate(8);
        end.ops.receives.extend(vec![0..8; 100]);
    }
    world
}

/// Posts `operations` together at the near end, and returns the packets that leave.
fn request(world: &mut World, operations: &[Operation]) -> Vec<Vec<u8>> {
    let near = &mut world.connections[0][0];
    for &operation in operations {
        near.post(operation, 0..8, false);
    }
    near.run(world.now);
    std::mem::take(&mut near.ops.tx_queue)
}

fn deliver(world: &mut World, bytes: &[u8]) {
    let far = &mut world.connections[0][1];
    far.receive(Frame::new(bytes.to_vec()));
    far.run(world.now);
}

/// Posts a SEND at the far end, and returns the kind and the PSN of all that has left there.
fn reply(world: &mut World) -> Vec<(PacketKind, u32)> {
    let far = &mut world.connections[0][1];
    far.post(SEND, 0..8, false);
    far.run(world.now);
    let packets = far.ops.tx_queue.iter().map(|bytes| parse(bytes));
    packets
        .map(|packet| (packet.opcode.kind, packet.header.psn.get()))
        .collect()
}

fn parse(bytes: &[u8]) -> Packet<'_> {
    Packet::parse(bytes, 0).expect("the core emits valid packets")
}

#[test]
fn a_send_completes_before_the_reply_arrives_however_prompt_that_is() {
    let mut world = connected();
    for round in 0..200 {
        let (near, far, count) = (round % 2, 1 - round % 2, round / 2 + 1);
        world.connections[0][near].post(SEND, 0..8, false);
        world.run_until(SECOND, |world| {
            world.connections[0][far].ops.received.len() == count
        });
        let ops = &world.connections[0][far].ops;
        assert_eq!(ops.sent.len(), round.div_ceil(2));
        // The ACK is on the wire by the time that the program can reply.
        assert_eq!(world.links[far].offered as usize, round + 1);
    }
}

#[test]
fn a_reply_that_overtakes_the_responder_takes_the_ack_along() {
    let mut world = connected();
    let packets = request(&mut world, &[SEND]);
    // The responder has completed the receive, and has yet to be polled.
    let far = &mut world.connections[0][1];
    let verdict = far
        .responder
        .handle_packet(&parse(&packets[0]), &mut far.ops);
    assert_eq!((verdict, far.ops.received.len()), (Verdict::Done, 1));
    assert_eq!(
        reply(&mut world),
        [(PacketKind::Ack, 0), (PacketKind::Send, 0)]
    );
}

#[test]
fn a_message_without_ackreq_is_acknowledged_before_the_reply() {
    let mut world = connected();
    let packets = request(&mut world, &[SEND, SEND]);
    assert!(!parse(&packets[0]).header.ack_request);
    deliver(&mut world, &packets[0]);
    assert_eq!(
        reply(&mut world),
        [(PacketKind::Ack, 0), (PacketKind::Send, 0)]
    );
}

#[test]
fn what_the_responder_has_acknowledged_is_not_acknowledged_again() {
    let mut world = connected();
    let packets = request(&mut world, &[SEND]);
    deliver(&mut world, &packets[0]);
    assert_eq!(
        reply(&mut world),
        [(PacketKind::Ack, 0), (PacketKind::Send, 0)]
    );
}

#[test]
fn a_response_stands_for_the_ack() {
    let mut world = connected();
    let packets = request(&mut world, &[SEND, READ]);
    let far = &mut world.connections[0][1];
    for bytes in &packets {
        let verdict = far.responder.handle_packet(&parse(bytes), &mut far.ops);
        assert_eq!(verdict, Verdict::Done);
    }
    far.responder.poll(&mut far.ops);
    assert_eq!(
        reply(&mut world),
        [(PacketKind::ReadResponse, 1), (PacketKind::Send, 0)]
    );
}

#[test]
fn a_request_that_waited_for_read_responses_is_acknowledged_in_the_run_that_sends_them() {
    let mut world = connected();
    let mut waited = 0;
    for _ in 0..64 {
        let packets = request(&mut world, &[READ, SEND]);
        let far = &mut world.connections[0][1];
        far.ops.again_chance = 0.5;
        for packet in packets.iter().map(|bytes| parse(bytes)) {
            while far.responder.handle_packet(&packet, &mut far.ops) == Verdict::Again {
                let no_response = far.ops.tx_queue.is_empty();
                waited += u32::from(no_response && packet.opcode.kind == PacketKind::Send);
            }
        }
        far.responder.poll(&mut far.ops);
        let sent = far
            .ops
            .tx_queue
            .iter()
            .map(|bytes| parse(bytes).opcode.kind);
        assert_eq!(
            sent.collect::<Vec<_>>(),
            [PacketKind::ReadResponse, PacketKind::Ack]
        );
        far.ops.again_chance = 0.0;
        world.run(SECOND);
    }
    assert!(waited > 0);
}
