// SPDX-License-Identifier: GPL-2.0

//! libFuzzer's way in to [`fuzz::packets`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| fuzz::packets::check(data));
