// SPDX-License-Identifier: GPL-2.0

//! Reads numbers as people write them. A number that could mean two things is refused.

use std::time::Duration;

use anyhow::{
    ensure,
    Context,
    Result, //
};
use parse_size::{
    ByteSuffix,
    Config, //
};
use rxedv::units::time;

/// Enough for the kernel, the driver and a small verbs program.
const MIN_MEMORY: u64 = 64 << 20;
/// The kernel writes 16 MiB of page descriptors for each GiB when it starts.
const MAX_MEMORY: u64 = 256 << 30;
/// Below this, one frame takes longer than ARP waits for its answer.
const MIN_RATE: u64 = 100_000;
/// ib_core waits one second for the round trip that resolves a neighbour.
const MAX_DELAY: Duration = Duration::from_millis(400);

pub fn count<const MIN: u32, const MAX: u32, T: TryFrom<u32>>(text: &str) -> Result<T> {
    let number = text.trim().parse().ok().filter(|n| (MIN..=MAX).contains(n));
    number
        .and_then(|number| T::try_from(number).ok())
        .with_context(|| format!("give a whole number from {MIN} to {MAX}"))
}

/// Returns bytes. As is usual for memory, G, GB and GiB are all 2^30.
pub fn memory(text: &str) -> Result<u64> {
    const FORM: &str = "give a number and a unit, as in 512M or 2GiB";
    let text = text.trim();
    ensure!(!is_bare_number(text), FORM);
    let bytes = Config::new().with_binary().parse_size(text).ok();
    let bytes = bytes.context(FORM)?;
    ensure!(bytes >= MIN_MEMORY, "a node needs at least 64M");
    ensure!(bytes <= MAX_MEMORY, "a node takes at most 256G");
    Ok(bytes)
}

/// Returns bits per second. The unit is bytes only where it has a capital B or spells them out.
pub fn rate(text: &str) -> Result<u64> {
    const FORM: &str = "give a number and a unit, as in 100Mbit, 1Gb/s or 10MB/s";
    let text = text.trim();
    ensure!(!is_bare_number(text), FORM);
    let amount = strip_suffix(text, &["/s", "/sec", "ps"]).unwrap_or(text);
    let bytes = strip_suffix(amount, &["byte", "bytes"]).or(amount.strip_suffix('B'));
    let (number, factor) = match bytes {
        Some(number) => (number, 8),
        None => (
            strip_suffix(amount, &["bit", "bits", "b"]).unwrap_or(amount),
            1,
        ),
    };
    let config = Config::new().with_byte_suffix(ByteSuffix::Deny);
    let number = config.parse_size(number).ok().context(FORM)?;
    let rate = number.saturating_mul(factor);
    ensure!(rate >= MIN_RATE, "a link needs at least 100kbit");
    Ok(rate)
}

/// Returns a probability.
pub fn share(text: &str) -> Result<f64> {
    let zero = (text.trim().parse() == Ok(0.0)).then_some(0.0);
    let share = zero.or(rxedv::units::share(text));
    share.context("give a percentage from 0% to 100%, as in 1% or 0.5%")
}

/// A number alone is seconds, as for `timeout`.
pub fn timeout(text: &str) -> Result<Duration> {
    let unit = if is_bare_number(text.trim()) { "s" } else { "" };
    time(&format!("{}{unit}", text.trim())).context("give a time, as in 90s, 10m or 1h30m")
}

pub fn delay(text: &str) -> Result<Duration> {
    let delay = time(text).context("give a number and a unit, as in 5ms or 200us")?;
    ensure!(delay <= MAX_DELAY, "connections need at most 400ms");
    Ok(delay)
}

fn is_bare_number(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// Removes one of `suffixes`, in any case.
fn strip_suffix<'a>(text: &'a str, suffixes: &[&str]) -> Option<&'a str> {
    suffixes.iter().find_map(|suffix| {
        let (rest, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix).then_some(rest)
    })
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check<T: Debug + PartialEq>(parse: fn(&str) -> Result<T>, good: &[(&str, T)], bad: &str) {
        for (texts, value) in good {
            for text in texts.split('|') {
                assert_eq!(parse(text).ok().as_ref(), Some(value), "{text:?}");
            }
        }
        for text in bad.split('|') {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn memory_is_read_as_people_write_it() {
        let good = [
            ("2G|2g|2GB|2gb|2GiB|2Gi|2 GiB| 2G\r|2048M", 2 << 30),
            ("1.5G|1536MiB", 3 << 29),
        ];
        check(memory, &good, "|2|2048|G|-2G|1,5G|2X|63M|1T|2GG|ü");
    }

    #[test]
    fn a_rate_is_read_as_people_write_it() {
        let good = [
            (
                "1G|1gbit|1Gbit/s|1 Gb/s|1Gbps|1gbps|1GBIT|1000M",
                1_000_000_000,
            ),
            ("10MB/s|10MBps|10MB|10 Mbytes/sec|80Mbit", 80_000_000),
            ("2.5Gb", 2_500_000_000),
        ];
        check(rate, &good, "|100|1000000|0Mbit|9kbit|-1G|fast|1,5G|1Gbb|é");
    }

    #[test]
    fn a_share_is_read_as_people_write_it() {
        let good = [
            ("1%|1 %|1.0%| 1% ", 0.01),
            ("0.5%|.5%", 0.005),
            ("0|0%|0.0", 0.0),
            ("100%", 1.0),
        ];
        check(share, &good, "|1|0.01|101%|-1%|nan%|0,5%|%|1%%");
    }

    #[test]
    fn a_time_is_read_as_people_write_it() {
        let (seconds, micros) = (Duration::from_secs, Duration::from_micros);
        let good = [
            ("90|90s|90 s|1m30s|1.5m|1.5M|90sec|1min 30s", seconds(90)),
            ("0.5|.5|500ms", micros(500_000)),
            ("0", seconds(0)),
        ];
        check(timeout, &good, "|-1|soon|1:30|1,5s|inf");
        let good = [
            ("5ms|5 ms|5MS|5msec|0.005s", micros(5000)),
            ("200us|200µs|200μs|0.2ms|.2ms", micros(200)),
            ("0|0ms", seconds(0)),
        ];
        check(delay, &good, "|5|-5ms|1s|ms");
    }
}
