// SPDX-License-Identifier: GPL-2.0

//! Reads times and shares as people write them.

#![forbid(unsafe_code)]

use std::time::Duration;

/// Reads a time that has a unit, or is zero.
pub fn time(text: &str) -> Option<Duration> {
    // To humantime, a capital M is a month. Keyboards have two letters for "micro".
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    let zero = if text.starts_with('.') { "0" } else { "" };
    humantime::parse_duration(&format!("{zero}{text}")).ok()
}

/// Reads a percentage, and returns it as a probability.
pub fn share(text: &str) -> Option<f64> {
    let percent: f64 = text.trim().strip_suffix('%')?.trim().parse().ok()?;
    (0.0..=100.0).contains(&percent).then_some(percent / 100.0)
}
