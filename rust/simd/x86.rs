// SPDX-License-Identifier: GPL-2.0

//! Copying, and CRC-32, with the vector instructions of x86-64.
//!
//! The CRC is computed by *folding* (Gopal et al., "Fast CRC Computation for Generic Polynomials
//! Using PCLMULQDQ Instruction", Intel, 2009). Bytes are a polynomial over GF(2), whose highest
//! term is the first byte's lowest bit. Only its remainder by the CRC's polynomial G matters. So 16
//! bytes can be multiplied by `x^n mod G` and added to the 16 bytes that are `n` bits later.
//!
//! Its tests are in `tools/simd`.

use core::arch::asm;

/// G without its highest term, with the coefficient of `x^31` in bit 0.
const POLYNOMIAL: u32 = 0xedb8_8320;
/// The bytes that one multiplication of 128 bits folds.
pub(super) const BLOCK: usize = 16;
/// The fewest bytes that [`copy`] takes.
pub(super) const MIN_COPY: usize = 32;

/// Divides `x^power` by G. Returns the last 64 terms of the quotient, and the remainder, each with
/// the coefficient of `x^63` in bit 0.
#[expect(clippy::arithmetic_side_effects, reason = "evaluated at compile time")]
const fn divide(power: u32) -> (u64, u64) {
    let (mut quotient, mut remainder, mut step) = (0u64, 1u32 << 31, 0);
    while step < power {
        let carry = remainder & 1;
        quotient = (quotient >> 1) | ((carry as u64) << 63);
        remainder = (remainder >> 1) ^ (carry * POLYNOMIAL);
        step += 1;
    }
    (quotient, (remainder as u64) << 32)
}

/// Returns the factors that move a block's two halves `bytes` ahead, twice over. Each is one power
/// short, because in this bit order a product comes out multiplied by `x`.
#[expect(clippy::arithmetic_side_effects, reason = "evaluated at compile time")]
const fn factors(bytes: u32) -> [u64; 4] {
    let (first, second) = (divide(bytes * 8 + 63).1, divide(bytes * 8 - 1).1);
    [first, second, first, second]
}

#[repr(align(32))]
struct Constants(#[expect(dead_code, reason = "only assembly reads it")] [[u64; 4]; 5]);

/// At the offsets 0, 32, 64 and 96 are the factors for 16, 32, 64 and 128 bytes. At 128 is what the
/// last reduction needs: `x^63 mod G`, `x^95 / G`, and the low terms of G times `x^31`.
static CONSTANTS: Constants = Constants([
    factors(16),
    factors(32),
    factors(64),
    factors(128),
    [divide(63).1, divide(95).0, (POLYNOMIAL as u64) << 1, 0],
]);

/// The widest carry-less multiplication that a CPU has.
///
/// There is none of 512 bits, because the loops wait for memory and gain nothing by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    /// AVX and PCLMULQDQ.
    Bits128,
    /// Those, and AVX2 and VPCLMULQDQ.
    Bits256,
}

/// A CRC that has got as far as the first whole block.
#[derive(Clone, Copy)]
pub(super) struct Start {
    /// A block that comes before it.
    lead: [u64; 2],
    /// What is to be added to its first four bytes.
    carry: u32,
}

impl Start {
    /// Continues `state` over the first `len % BLOCK` bytes of `bytes`.
    #[inline(always)]
    pub(super) fn new(state: u32, bytes: &[u8; BLOCK], len: usize) -> Self {
        // A state is added to the four bytes after it. Zeros before those change nothing.
        let bits = u32::try_from(len % BLOCK).unwrap_or(0).wrapping_mul(8);
        let sum = u128::from_le_bytes(*bytes) ^ u128::from(state);
        let lead = sum.checked_shl(u128::BITS.wrapping_sub(bits)).unwrap_or(0);
        Self {
            lead: [(lead & 0xffff_ffff_ffff_ffff) as u64, (lead >> 64) as u64],
            carry: state.checked_shr(bits).unwrap_or(0),
        }
    }
}

/// Multiplies register `$sum` by the factors in register 7, and adds `$next`. `$r` is the letter of
/// the registers' width.
#[rustfmt::skip]
macro_rules! fold {
    ($r:literal, $sum:literal, $next:expr) => { concat!(
        "vpclmulqdq ", $r, "mm6, ", $r, "mm", $sum, ", ", $r, "mm7, 0x00\n",
        "vpclmulqdq ", $r, "mm", $sum, ", ", $r, "mm", $sum, ", ", $r, "mm7, 0x11\n",
        "vpxor ", $r, "mm6, ", $r, "mm6, ", $next, "\n",
        "vpxor ", $r, "mm", $sum, ", ", $r, "mm", $sum, ", ", $r, "mm6\n",
    ) };
}

/// Loads register `$into` from `$offset` in the source, and for a `copy` stores it too.
#[rustfmt::skip]
macro_rules! load {
    (read, $r:literal, $into:literal, $offset:expr) => {
        concat!("vmovdqu ", $r, "mm", $into, ", [{from} + ", $offset, "]\n")
    };
    (copy, $r:literal, $into:literal, $offset:expr) => { concat!(
        load!(read, $r, $into, $offset),
        "vmovdqu [{from} + {to} + ", $offset, "], ", $r, "mm", $into, "\n",
    ) };
}

/// Folds register `$sum` onto the bytes at `$offset` in the source.
#[rustfmt::skip]
macro_rules! fold_in {
    (read, $r:literal, $sum:literal, $offset:expr) => {
        fold!($r, $sum, concat!("[{from} + ", $offset, "]"))
    };
    (copy, $r:literal, $sum:literal, $offset:expr) => {
        concat!(load!(copy, $r, 5, $offset), fold!($r, $sum, concat!($r, "mm5")))
    };
}

/// For a `copy`, prefetches as many bytes as four registers hold.
#[rustfmt::skip]
macro_rules! prefetch {
    (read, $r:tt) => { "" };
    (copy, "x") => { "prefetcht1 [{from} + {ahead}]\n" };
    (copy, "y") => { "prefetcht1 [{from} + {ahead}]\n prefetcht1 [{from} + {ahead} + 64]\n" };
}

/// Folds the low half of register 0 onto its high half, if it has two.
#[rustfmt::skip]
macro_rules! narrow {
    ("x") => { "" };
    ("y") => {
        concat!("vextracti128 xmm1, ymm0, 1\n vmovdqa xmm7, [{constants}]\n", fold!("x", 0, "xmm1"))
    };
}

/// Evaluates to the CRC of `$len` bytes, in registers of `$size` bytes whose factors are at
/// `$factors`. `to` and `ahead` among the `$operands` are distances from `$from`.
#[rustfmt::skip]
macro_rules! crc {
    ($mode:tt, $r:tt, $size:literal, $factors:literal, $start:expr, $from:expr, $len:expr,
     $($operands:tt)*) => {{
        let state: u32;
        asm!(
            // Register 4 is what comes before the first block, folded onto that.
            "vmovq xmm4, {low}",
            "vpinsrq xmm4, xmm4, {high}, 1",
            "vmovd xmm5, eax",
            "vmovdqa xmm7, [{constants}]",
            fold!("x", 4, "xmm5"),
            concat!("lea {low}, [{end} - 4 * ", $size, "]"),
            "cmp {from}, {low}",
            "jbe 2f",
            load!($mode, "x", 0, 0),
            "vpxor xmm0, xmm0, xmm4",
            "add {from}, 16",
            "jmp 5f",

            // Four sums at once hide the time that a multiplication takes.
            "2:",
            prefetch!($mode, $r),
            load!($mode, $r, 0, 0),
            load!($mode, $r, 1, $size),
            load!($mode, $r, 2, concat!("2 * ", $size)),
            load!($mode, $r, 3, concat!("3 * ", $size)),
            concat!("vpxor ", $r, "mm0, ", $r, "mm0, ", $r, "mm4"),
            concat!("vmovdqa ", $r, "mm7, [{constants} + 64 + ", $factors, "]"),
            concat!("add {from}, 4 * ", $size),
            "cmp {from}, {low}",
            "ja 4f",
            "3:",
            prefetch!($mode, $r),
            fold_in!($mode, $r, 0, 0),
            fold_in!($mode, $r, 1, $size),
            fold_in!($mode, $r, 2, concat!("2 * ", $size)),
            fold_in!($mode, $r, 3, concat!("3 * ", $size)),
            concat!("add {from}, 4 * ", $size),
            "cmp {from}, {low}",
            "jbe 3b",

            // The four become one block.
            "4:",
            concat!("vmovdqa ", $r, "mm7, [{constants} + 32 + ", $factors, "]"),
            fold!($r, 0, concat!($r, "mm2")),
            fold!($r, 1, concat!($r, "mm3")),
            concat!("vmovdqa ", $r, "mm7, [{constants} + ", $factors, "]"),
            fold!($r, 0, concat!($r, "mm1")),
            narrow!($r),

            // The blocks that remain.
            "5:",
            "cmp {from}, {end}",
            "jae 6f",
            fold_in!($mode, "x", 0, 0),
            "add {from}, 16",
            "jmp 5b",

            // Two folds leave 64 bits in the high half. Barrett's method finds their quotient, and
            // the low terms of that times G are the state.
            "6:",
            "vmovdqa xmm7, [{constants} + 128]",
            "vpclmulqdq xmm1, xmm0, xmm7, 0x00",
            "vpxor xmm0, xmm0, xmm1",
            "vpclmulqdq xmm1, xmm1, xmm7, 0x00",
            "vpxor xmm0, xmm0, xmm1",
            "vpclmulqdq xmm0, xmm0, xmm7, 0x11",
            "vpclmulqdq xmm0, xmm0, [{constants} + 144], 0x00",
            "vpextrd eax, xmm0, 2",
            low = inout(reg) $start.lead[0] => _,
            high = in(reg) $start.lead[1],
            from = inout(reg) $from => _,
            end = in(reg) $from.wrapping_add($len),
            constants = in(reg) &raw const CONSTANTS,
            $($operands)*
            inout("eax") $start.carry => state,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            options(nostack),
        );
        state
    }};
}

/// Continues a CRC over the `len` bytes at `from`, and returns its state.
///
/// # Safety
///
/// The CPU must have `width`, and the caller may use its vector registers. `len` must be a multiple
/// of [`BLOCK`] but not zero, and `from` must be readable for that many bytes.
#[inline(always)]
pub(super) unsafe fn crc(width: Width, start: Start, from: *const u8, len: usize) -> u32 {
    // SAFETY: Guaranteed by the caller.
    unsafe {
        match width {
            Width::Bits128 => crc!(read, "x", 16, 0, start, from, len,),
            Width::Bits256 => crc!(read, "y", 32, 32, start, from, len,),
        }
    }
}

/// As [`crc()`], and copies the bytes to `to`. Each is read once, so the CRC is that of the copy
/// even if the source changes meanwhile. Also prefetches about as many bytes from the address
/// `ahead`.
///
/// # Safety
///
/// As for [`crc()`]. `to` must be writable for `len` bytes, which do not overlap the source.
#[inline(always)]
pub(super) unsafe fn copy_with_crc(
    width: Width,
    start: Start,
    (to, from, len): (*mut u8, *const u8, usize),
    ahead: usize,
) -> u32 {
    let to = to.expose_provenance().wrapping_sub(from.addr());
    let ahead = ahead.wrapping_sub(from.addr());
    // SAFETY: Guaranteed by the caller. A prefetch takes any address.
    unsafe {
        match width {
            Width::Bits128 => {
                crc!(copy, "x", 16, 0, start, from, len, to = in(reg) to, ahead = in(reg) ahead,)
            }
            Width::Bits256 => {
                crc!(copy, "y", 32, 32, start, from, len, to = in(reg) to, ahead = in(reg) ahead,)
            }
        }
    }
}

/// Copies `len` bytes, and prefetches about as many from the address `ahead`.
///
/// # Safety
///
/// The CPU must have AVX, and the caller may use its vector registers. `len` must be at least
/// [`MIN_COPY`]. Both sides must be valid for that many bytes, and must not overlap.
#[inline(always)]
pub(super) unsafe fn copy((to, from, len): (*mut u8, *const u8, usize), ahead: usize) {
    // SAFETY: Guaranteed by the caller. A prefetch takes any address.
    unsafe {
        asm!(
            "lea {last}, [{end} - 128]",
            "cmp {from}, {last}",
            "ja 3f",
            "2:",
            prefetch!(copy, "y"),
            load!(copy, "y", 0, 0),
            load!(copy, "y", 0, 32),
            load!(copy, "y", 0, 64),
            load!(copy, "y", 0, 96),
            "add {from}, 128",
            "cmp {from}, {last}",
            "jbe 2b",
            "3:",
            "cmp {from}, {end}",
            "jae 4f",
            // The last 32 bytes may overlap those before them.
            "lea {last}, [{end} - 32]",
            "cmp {from}, {last}",
            "cmova {from}, {last}",
            load!(copy, "y", 0, 0),
            "add {from}, 32",
            "jmp 3b",
            "4:",
            last = out(reg) _,
            from = inout(reg) from => _,
            end = in(reg) from.wrapping_add(len),
            to = in(reg) to.expose_provenance().wrapping_sub(from.addr()),
            ahead = in(reg) ahead.wrapping_sub(from.addr()),
            out("xmm0") _,
            options(nostack),
        );
    }
}

/// Clears the high halves of the vector registers, which would slow down later SSE code.
///
/// # Safety
///
/// The CPU must have AVX, and the caller may use its vector registers.
#[inline(always)]
pub(super) unsafe fn finish() {
    // SAFETY: Guaranteed by the caller.
    unsafe { asm!("vzeroupper", clobber_abi("C"), options(nostack, nomem)) };
}
