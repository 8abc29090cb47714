// SPDX-License-Identifier: GPL-2.0

//! Every length and alignment gives the right bytes and the right CRC, on every kind of CPU.

use crate::{
    crc32::reference,
    host::*,
    real::simd::{
        Prefetch,
        Simd, //
    },
    shared_slice::SharedSlice,
};

/// More than the largest packet.
const LONGEST: usize = 4200;
const CACHE_LINE: usize = 64;
const NARROW: u32 = X86_FEATURE_AVX | X86_FEATURE_PCLMULQDQ;
const WIDE: u32 = NARROW | X86_FEATURE_AVX2 | X86_FEATURE_VPCLMULQDQ;

/// Runs `check` on a CPU without vector code, and on one of each width that the host has.
fn on_each_cpu(check: fn(&Simd)) {
    for features in [X86_FEATURE_AVX, NARROW, WIDE] {
        let machine = move || {
            FEATURES.set(features);
            let simd = Simd::begin();
            let vectors = features & host_features() & NARROW == NARROW;
            assert_eq!(IN_FPU_SECTION.get(), vectors);
            check(&simd);
            // In an FPU section the kernel's CRC has only its slow table.
            assert!(!vectors || LONGEST_KERNEL_CRC.get() < 16);
            drop(simd);
            assert!(!IN_FPU_SECTION.get());
        };
        std::thread::spawn(machine).join().expect("the check holds");
    }
}

fn noise(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; LONGEST + 4 * CACHE_LINE];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Calls `work` with each length, each offset in a cache line, and a source of random numbers.
fn each_case(mut work: impl FnMut(usize, usize, &mut fastrand::Rng)) {
    let mut random = fastrand::Rng::with_seed(1);
    for len in 0..=LONGEST {
        for offset in 0..CACHE_LINE {
            work(len, offset, &mut random);
        }
    }
}

fn shared(bytes: &mut [u8], writable: bool) -> SharedSlice<'_> {
    // SAFETY: The bytes stay borrowed.
    unsafe { SharedSlice::new(bytes.as_mut_ptr(), bytes.len(), writable) }
}

/// An address that no process has mapped.
fn nowhere() -> Prefetch {
    Prefetch::at(&shared(&mut [], false), 1 << 63)
}

#[test]
fn the_crc() {
    on_each_cpu(|simd| {
        let bytes = noise(2);
        each_case(|len, offset, random| {
            let (state, data) = (random.u32(..), &bytes[offset..][..len]);
            assert_eq!(simd.crc32(state, data), reference(state, data), "{len}");
        });
    });
}

#[test]
fn the_crc_of_a_copy_and_the_headers_before_it() {
    on_each_cpu(|simd| {
        let (mut source, blank) = (noise(3), noise(4));
        each_case(|len, offset, random| {
            // Every remainder of the headers meets every length.
            let (state, start, headers) = (random.u32(..), random.usize(..CACHE_LINE), offset);
            let from = &mut source[random.usize(..CACHE_LINE)..][..len];
            let (mut got, mut wanted) = (blank.clone(), blank.clone());
            wanted[start + headers..][..len].copy_from_slice(from);
            let packet = start..start + headers + len;
            let out = &mut got[packet.clone()];
            let crc = simd.read_with_crc32(state, shared(from, false), out, nowhere());
            assert!(got == wanted, "{headers} + {len}");
            assert_eq!(
                crc,
                Some(reference(state, &wanted[packet])),
                "{headers} + {len}"
            );
        });
    });
}

#[test]
fn copies_in_each_direction() {
    on_each_cpu(|simd| {
        let (mut source, blank) = (noise(5), noise(6));
        each_case(|len, offset, random| {
            let data = &mut source[random.usize(..CACHE_LINE)..];
            let (mut read, mut written, mut wanted) = (blank.clone(), blank.clone(), blank.clone());
            wanted[offset..][..len].copy_from_slice(&data[..len]);
            let out = &mut read[..offset + len];
            assert!(simd
                .read(shared(&mut data[..len], false), out, nowhere())
                .is_some());
            let rest = simd.write(shared(&mut written[offset..][..len], true), data, nowhere());
            assert_eq!(rest.map(<[u8]>::len), Some(data.len() - len));
            assert!(read == wanted && written == wanted, "{len}");
        });
    });
}

#[test]
fn what_does_not_fit_or_is_read_only_is_refused() {
    on_each_cpu(|simd| {
        for len in [1, 16, 300] {
            let (mut long, mut short) = (vec![1; len], vec![2; len - 1]);
            let memory = shared(&mut long, true);
            assert!(simd.read(memory, &mut short, nowhere()).is_none());
            assert!(simd
                .read_with_crc32(0, memory, &mut short, nowhere())
                .is_none());
            assert!(simd.write(memory, &short, nowhere()).is_none());
            assert!(simd
                .write(shared(&mut long, false), &[3; 300], nowhere())
                .is_none());
            assert_eq!((long, short), (vec![1; len], vec![2; len - 1]));
        }
    });
}

#[test]
fn a_section_within_another_leaves_the_registers_to_that() {
    on_each_cpu(|_| {
        let (inner, outer_has_them) = (Simd::begin(), IN_FPU_SECTION.get());
        assert_eq!(inner.crc32(7, b"123456789"), reference(7, b"123456789"));
        drop(inner);
        assert_eq!(IN_FPU_SECTION.get(), outer_has_them);
    });
}
