// SPDX-License-Identifier: GPL-2.0

//! The performance management agent (PMA), which ib_core asks for the files in a port's `counters`
//! folder. The layouts are those of the kernel's `rdma/ib_pma.h`. Any context.

use roce::counter::Counter;

use super::counters::DeviceCounters;

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
/// The base version and the class version, which start ClassPortInfo.
const VERSIONS: u64 = 0x0101;
/// The capability of 64-bit counters, without those that tell unicast from multicast.
const EXTENDED_WIDTH: u64 = 1 << 10;

/// Writes `value` as a big-endian field of `size` bytes. Like a NIC's counters, it saturates.
fn put(data: &mut [u8], offset: usize, size: usize, value: u64) {
    let bytes = value.to_be_bytes();
    let split = bytes.split_at_checked(bytes.len().saturating_sub(size));
    let field = data.get_mut(offset..offset.saturating_add(size));
    if let (Some((high, low)), Some(field)) = (split, field) {
        let fits = high.iter().all(|byte| *byte == 0);
        for (to, from) in field.iter_mut().zip(low) {
            *to = if fits { *from } else { u8::MAX };
        }
    }
}

/// Fills `data` with `attribute`, and returns whether that is one which we have.
pub(crate) fn get(counters: &DeviceCounters, attribute: u16, data: &mut [u8]) -> bool {
    let total = |counter| counters.total(counter);
    // PortXmitData, PortRcvData, PortXmitPkts and PortRcvPkts. Data is counted in 32-bit words.
    let traffic = [
        total(Counter::SentBytes) / 4,
        total(Counter::ReceivedBytes) / 4,
        total(Counter::SentPackets),
        total(Counter::ReceivedPackets),
    ];
    match attribute {
        CLASS_PORT_INFO => put(data, 0, 4, VERSIONS << 16 | EXTENDED_WIDTH),
        PORT_COUNTERS => {
            // LinkDownedCounter, PortRcvErrors and PortXmitDiscards.
            put(data, 7, 1, total(Counter::LinkDowned));
            put(data, 8, 2, total(Counter::DropIcrc));
            put(data, 14, 2, total(Counter::SendError));
            for (offset, value) in [24, 28, 32, 36].into_iter().zip(traffic) {
                put(data, offset, 4, value);
            }
        }
        PORT_COUNTERS_EXTENDED => {
            for (offset, value) in [8, 16, 24, 32].into_iter().zip(traffic) {
                put(data, offset, 8, value);
            }
        }
        _ => return false,
    }
    true
}
