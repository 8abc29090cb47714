// SPDX-License-Identifier: GPL-2.0

//! The kernel's CRC-32, which uses vector instructions where it can. Any context.

/// Continues the little-endian CRC-32 `state` over `data`, with no inversion before or after.
#[inline]
pub fn crc32_le(state: u32, data: &[u8]) -> u32 {
    // SAFETY: `data` is readable for its length.
    unsafe { rdma_sys::crc32_le(state, data.as_ptr().cast(), data.len()) }
}
