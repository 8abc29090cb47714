// SPDX-License-Identifier: GPL-2.0

//! libFuzzer's way in to [`fuzz::rings`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| fuzz::rings::check(data));
