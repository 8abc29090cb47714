// SPDX-License-Identifier: GPL-2.0

//! Executing the request that has the expected PSN.
//!
//! If an op returns [`OpError::Again`], the same packet is handled again later. So each such op is
//! called before any state changes, or after only such changes as can be repeated.

use core::ops::DerefMut;

use super::{
    response::Response,
    Responder,
    SavedAtomicResult, //
};
use crate::{
    access::{
        Access,
        RemoteAddr, //
    },
    counter::Counter,
    fault::{
        ResponderError,
        Status,
        Syndrome, //
    },
    ops::{
        OpError,
        ResponderOps, //
    },
    qp::{
        Transport,
        MAX_MESSAGE, //
    },
    reason::Reason,
    wire::{
        Header,
        Packet,
        PacketKind, //
    },
    wqe::{
        Atomic,
        ImmOrIeth,
        Received, //
    },
};

/// The first 40 bytes of a UD receive buffer are for the GRH (IBTA). RoCEv2 puts the IP header
/// there.
const NETWORK_HEADER: u32 = 40;

/// A SEND or WRITE whose LAST packet has yet to come. `offset` is how many bytes have been placed.
#[derive(Clone, Copy)]
pub(super) enum Message {
    Send {
        offset: u32,
    },
    Write {
        target: RemoteAddr,
        length: u32,
        offset: u32,
    },
}

/// Why a request was not executed.
pub(super) enum Halt {
    Again,
    NoReceive,
    ResponderError(ResponderError, Reason),
}

#[inline]
fn invalid(reason: Reason) -> Halt {
    Halt::ResponderError(ResponderError::Invalid, reason)
}

#[inline(always)]
fn require(condition: bool, reason: Reason) -> Result<(), Halt> {
    if condition {
        Ok(())
    } else {
        Err(invalid(reason))
    }
}

/// Returns what the failure of an op means, if a bad access is the `error`.
#[inline]
fn memory(failure: OpError, error: ResponderError) -> Halt {
    match failure {
        OpError::Again => Halt::Again,
        OpError::BadAccess => Halt::ResponderError(error, Reason::BadMemory),
    }
}

/// Classifies the failure of an access through an R_Key.
#[inline]
fn remote(failure: OpError) -> Halt {
    memory(failure, ResponderError::Access)
}

/// Classifies the failure of an access to a receive buffer.
#[inline]
fn local(failure: OpError) -> Halt {
    memory(failure, ResponderError::BadReceive(Status::LocalProtection))
}

impl<S: DerefMut<Target = [SavedAtomicResult]>> Responder<S> {
    /// Executes `packet`, and returns how many PSNs it takes up.
    #[inline]
    pub(super) fn execute(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<u32, Halt> {
        let (opcode, header, mtu) = (packet.opcode, &packet.header, self.attributes.mtu);
        // Opcodes must come in the sequence FIRST, MIDDLE, LAST, and each packet but the last must
        // have exactly the path MTU (IBTA).
        require(
            opcode.position.first == self.stream.message.is_none(),
            Reason::OpcodeSequence,
        )?;
        if packet.length() > mtu.bytes() || packet.length() < mtu.bytes() && !opcode.position.last {
            ops.count(Counter::MtuMismatch);
            let (payload, mtu) = (packet.length(), mtu.bytes());
            return Err(invalid(Reason::PathMtu { payload, mtu }));
        }
        if ops.has_faults() && opcode.position.first {
            self.meet_injected_nak(opcode.kind, ops)?;
        }
        self.stream.message = match (opcode.kind, self.stream.message) {
            (PacketKind::Send, None) if self.attributes.transport == Transport::Ud => {
                self.place_send(NETWORK_HEADER, packet, ops)?
            }
            (PacketKind::Send, None) => self.place_send(0, packet, ops)?,
            (PacketKind::Send, Some(Message::Send { offset })) => {
                self.place_send(offset, packet, ops)?
            }
            (PacketKind::Write, None) => {
                self.allow(Access::REMOTE_WRITE)?;
                require(header.length <= MAX_MESSAGE, Reason::TooLong)?;
                if !opcode.position.last {
                    ops.check(header.target, Some(header.length), Access::REMOTE_WRITE)
                        .map_err(remote)?;
                }
                self.place_write(header.target, header.length, 0, packet, ops)?
            }
            (
                PacketKind::Write,
                Some(Message::Write {
                    target,
                    length,
                    offset,
                }),
            ) => self.place_write(target, length, offset, packet, ops)?,
            (_, None) => return self.execute_rd_atomic(packet, ops),
            (_, Some(_)) => return Err(invalid(Reason::OpcodeSequence)),
        };
        let stream = &mut self.stream;
        stream.msn = stream.msn.wrapping_add(opcode.position.last.into());
        stream.last_send_or_write = stream.expected;
        if core::mem::take(&mut stream.acknowledged) {
            stream.ack = None;
        } else if (header.ack_request || stream.ack.is_some())
            && self.attributes.transport == Transport::Rc
        {
            stream.ack = Some(stream.expected);
        }
        Ok(1)
    }

    /// Refuses the request at the expected PSN, if a NAK is injected for it.
    #[cold]
    fn meet_injected_nak(
        &mut self,
        kind: PacketKind,
        ops: &mut impl ResponderOps,
    ) -> Result<(), Halt> {
        let error = match ops.injected_nak(self.stream.expected) {
            Some(Syndrome::RnrNak(_)) => return Err(Halt::NoReceive),
            Some(Syndrome::FatalNak(Status::RemoteAccess)) => ResponderError::Access,
            Some(Syndrome::FatalNak(Status::RemoteInvalidRequest)) => ResponderError::Invalid,
            // For a SEND, the usual cause of a remote operation error is a receive's bad L_Key.
            Some(_) if kind == PacketKind::Send && self.current_recv_wqe_size(0, ops).is_ok() => {
                ResponderError::BadReceive(Status::LocalProtection)
            }
            Some(_) => ResponderError::Internal,
            None => return Ok(()),
        };
        Err(Halt::ResponderError(error, Reason::Injected))
    }

    /// Checks the QP's access flags. An operation that they do not allow is an invalid request
    /// rather than an access error, whatever its R_Key, as in the C driver (`check_op_valid()`).
    #[inline]
    fn allow(&self, access: Access) -> Result<(), Halt> {
        let missing = Access(access.0 & !self.attributes.access.0);
        require(missing == Access::NONE, Reason::QpAccess { missing })
    }

    /// Returns the size of the current receive WQE. If there is none, it looks at the next in the
    /// queue, and takes that unless it is shorter than `min_size`.
    #[inline]
    fn current_recv_wqe_size(
        &mut self,
        min_size: u32,
        ops: &mut impl ResponderOps,
    ) -> Result<u32, Halt> {
        if let Some(size) = self.stream.recv_wqe_size {
            return Ok(size);
        }
        let size = ops
            .next_recv_wqe(min_size)
            .ok_or(Halt::NoReceive)?
            .map_err(|status| {
                Halt::ResponderError(
                    ResponderError::BadReceive(status),
                    Reason::TooManyReceiveSges,
                )
            })?;
        self.stream.recv_wqe_size = (size >= min_size).then_some(size);
        Ok(size)
    }

    #[inline]
    fn complete(&mut self, length: u32, packet: &Packet<'_>, ops: &mut impl ResponderOps) {
        let datagram = self.attributes.transport == Transport::Ud;
        // Once the consumer sees the completion it may post a reply, which must not overtake this
        // message's ACK. During loss recovery that would be a partial ACK: see `recovering`.
        if self.attributes.transport == Transport::Rc && !self.stream.recovering {
            self.ack_before_completion(packet, ops);
        }
        self.stream.recv_wqe_size = None;
        ops.complete(&Received {
            status: Status::Success,
            length,
            is_write_with_imm: packet.opcode.kind == PacketKind::Write,
            imm_or_ieth: packet.header.imm_or_ieth,
            solicited: packet.header.solicited,
            source: if datagram {
                packet.header.source
            } else {
                self.attributes.peer
            },
        });
    }

    /// Places a packet of a SEND at `offset`, and returns what remains of the message.
    #[inline]
    fn place_send(
        &mut self,
        offset: u32,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Option<Message>, Halt> {
        let end = offset.saturating_add(packet.length());
        if self.attributes.transport == Transport::Ud {
            // A datagram must fit the receive buffer (IBTA C9-92). Anyone can send one, so one that
            // is too long must not use up the WQE.
            let (size, length) = (self.current_recv_wqe_size(end, ops)?, packet.length());
            require(end <= size, Reason::ShortDatagramReceive { size, length })?;
            ops.scatter(0, (&ops.network_header()).into())
                .map_err(local)?;
        } else {
            let (size, length) = (self.current_recv_wqe_size(0, ops)?.min(MAX_MESSAGE), end);
            if length > size {
                let reason = match packet.opcode.position.last {
                    true => Reason::ShortReceive { size, length },
                    false => Reason::ShortReceiveSoFar { size, length },
                };
                return Err(Halt::ResponderError(ResponderError::ShortReceive, reason));
            }
        }
        ops.scatter(offset, packet.payload).map_err(local)?;
        if !packet.opcode.position.last {
            return Ok(Some(Message::Send { offset: end }));
        }
        if let ImmOrIeth::Invalidate(key) = packet.header.imm_or_ieth {
            // Our own choice: a bad key in the IETH is an access error like any other bad R_Key,
            // and the receive is flushed. The C driver fails the receive instead.
            ops.invalidate(key).map_err(remote)?;
        }
        self.complete(end, packet, ops);
        Ok(None)
    }

    /// Places a packet of a WRITE at `offset`, and returns what remains of the message.
    #[inline]
    fn place_write(
        &mut self,
        target: RemoteAddr,
        length: u32,
        offset: u32,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<Option<Message>, Halt> {
        let (end, last) = (
            offset.saturating_add(packet.length()),
            packet.opcode.position.last,
        );
        require(
            if last { end == length } else { end < length },
            Reason::WriteLength {
                announced: length,
                arrived: end,
            },
        )?;
        let notifies = packet.header.imm_or_ieth != ImmOrIeth::None;
        if notifies {
            self.current_recv_wqe_size(0, ops)?;
        }
        // The R_Key of a zero-length WRITE is not checked (IBTA C9-88).
        if !packet.payload.is_empty() {
            // UC drops the message, and keeps the receive for the next. So does the C driver,
            // unless the receive is from an SRQ.
            let consumes = notifies && self.attributes.transport == Transport::Rc;
            ops.write(target.plus(offset), packet.payload)
                .map_err(|failure| match consumes {
                    true => memory(failure, ResponderError::AccessWithReceive),
                    false => remote(failure),
                })?;
        }
        if notifies {
            self.complete(length, packet, ops);
        }
        Ok((!last).then_some(Message::Write {
            target,
            length,
            offset: end,
        }))
    }

    /// Executes a READ, an atomic or a FLUSH, and returns how many PSNs its response takes.
    fn execute_rd_atomic(
        &mut self,
        packet: &Packet<'_>,
        ops: &mut impl ResponderOps,
    ) -> Result<u32, Halt> {
        // With a `max_dest_rd_atomic` of zero these are invalid requests, as in the C driver
        // (`check_resource()`). Here that includes FLUSH, which our requester counts with them.
        require(
            !self.atomic_results.is_empty(),
            Reason::NoResponderResources,
        )?;
        let (header, seq) = (&packet.header, self.stream.expected);
        let mut change = |atomic, access| {
            self.allow(access)?;
            // The address must be aligned (IBTA; A19.4.2 for ATOMIC_WRITE).
            let address = header.target.address;
            require(address % 8 == 0, Reason::Misaligned { address })?;
            ops.atomic(header.target, atomic).map_err(remote)
        };
        let response = match packet.opcode.kind {
            PacketKind::CompareSwap => {
                let atomic = Atomic::CompareSwap {
                    compare: header.compare,
                    swap: header.value,
                };
                Response::AtomicAck(seq, change(atomic, Access::REMOTE_ATOMIC)?)
            }
            PacketKind::FetchAdd => Response::AtomicAck(
                seq,
                change(Atomic::FetchAdd(header.value), Access::REMOTE_ATOMIC)?,
            ),
            PacketKind::AtomicWrite => {
                // The payload is exactly eight bytes (IBTA oA19-28).
                let (announced, arrived) = (header.length, packet.length());
                let data = packet
                    .payload
                    .read(0)
                    .filter(|_| announced == 8 && arrived == 8);
                let data = data.ok_or(invalid(Reason::WriteLength { announced, arrived }))?;
                change(
                    Atomic::Write(u64::from_ne_bytes(data)),
                    Access::REMOTE_WRITE,
                )?;
                Response::empty(seq)
            }
            PacketKind::Flush => {
                self.check_flush(header, ops)?;
                Response::empty(seq)
            }
            _ => {
                self.check_read(header, ops)?;
                Response::read(seq, header, false)
            }
        };
        if let Response::AtomicAck(seq, value) = response {
            self.save(SavedAtomicResult(Some((seq, value))));
        }
        // A READ counts in the MSN before its responses are sent (IBTA C9-148).
        self.stream.msn = self.stream.msn.wrapping_add(1);
        // A response implicitly acknowledges all earlier requests (IBTA), so no ACK is owed.
        (self.stream.response, self.stream.ack) = (Some(response), None);
        Ok(if packet.opcode.kind == PacketKind::Read {
            self.attributes.mtu.packets(header.length)
        } else {
            1
        })
    }

    /// Checks a READ request. The R_Key of a zero-length one is not checked (IBTA C9-88).
    pub(super) fn check_read(
        &self,
        header: &Header,
        ops: &mut impl ResponderOps,
    ) -> Result<(), Halt> {
        self.allow(Access::REMOTE_READ)?;
        require(header.length <= MAX_MESSAGE, Reason::TooLong)?;
        if header.length != 0 {
            ops.check(header.target, Some(header.length), Access::REMOTE_READ)
                .map_err(remote)?;
        }
        Ok(())
    }

    /// Checks a FLUSH request (IBTA annex A19). There is nothing to do besides: earlier writes are
    /// globally visible by the time that the response leaves.
    fn check_flush(&self, header: &Header, ops: &mut impl ResponderOps) -> Result<(), Halt> {
        let (level, placement) = ((header.flush >> 4) & 3, header.flush & 15);
        require(
            level <= 1 && (1..=3).contains(&placement),
            Reason::FlushType,
        )?;
        // Shifts the placement bits 0 and 1 to `FLUSH_GLOBAL` and `FLUSH_PERSISTENT`.
        let access = Access(u32::from(placement).wrapping_mul(Access::FLUSH_GLOBAL.0));
        self.allow(access)?;
        ops.check(header.target, (level == 0).then_some(header.length), access)
            .map_err(remote)
    }

    fn save(&mut self, result: SavedAtomicResult) {
        let index = self.stream.next_result;
        if let Some(entry) = self.atomic_results.get_mut(index) {
            *entry = result;
        }
        self.stream.next_result = index
            .wrapping_add(1)
            .checked_rem(self.atomic_results.len())
            .unwrap_or(0);
    }
}
