// SPDX-License-Identifier: GPL-2.0

//! Faults as people write them, such as `drop=1%` or `delay=5ms,received`. See rxedv(1).

#![forbid(unsafe_code)]

mod kinds;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    hash::{
        BuildHasher,
        RandomState, //
    },
    str::FromStr,
    time::Duration,
};

use kinds::{
    Kind,
    Occasion,
    Time,
    KINDS, //
};

use crate::{
    sys,
    units, //
};

/// How many faults the driver takes at once.
pub(crate) const MAX_FAULTS: usize = 16;
/// All occasions, in the driver's millionths.
const WHOLE: u32 = 1_000_000;
/// The driver's limit for holding a packet or a request back.
const MAX_HOLD: Duration = Duration::from_secs(10);

/// One fault. It is shown as it could be written.
#[derive(Clone, Copy)]
pub struct Fault(pub sys::rxedv_fault);

/// Faults that are injected together.
#[derive(Clone)]
pub struct Faults {
    /// At least one.
    pub faults: Vec<Fault>,
    /// Decides which occasions a share strikes.
    pub seed: u64,
    /// Whether the seed matters, and was drawn at random because none was given.
    pub seed_is_drawn: bool,
}

/// Splits `text` into names and values. Spaces, `=` and `,` all separate them, but not a number
/// from its unit.
fn words(text: &str) -> Vec<String> {
    // Word processors turn hyphens into dashes.
    let text = text
        .to_lowercase()
        .replace(['_', '\u{2010}', '\u{2011}', '\u{2013}'], "-");
    let is_separator = |letter: char| letter.is_whitespace() || "=,;\u{feff}".contains(letter);
    let mut words: Vec<String> = Vec::new();
    for word in text.split(is_separator).filter(|word| !word.is_empty()) {
        let is_unit = word == "%"
            || word.starts_with(char::is_alphabetic) && units::time(&format!("1{word}")).is_some();
        match words
            .last_mut()
            .filter(|last| is_unit && last.parse::<f64>().is_ok())
        {
            Some(number) => number.push_str(word),
            None => words.push(word.to_owned()),
        }
    }
    words
}

/// Reads a share, an ordinal number, or a word for one of those.
fn occasion(word: &str) -> Result<Option<Occasion>, String> {
    let ordinal = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|end| word.strip_suffix(end));
    Ok(Some(match (word, ordinal.map(str::parse::<u32>)) {
        ("now", _) => Occasion::Now,
        ("next" | "first", _) => Occasion::Nth(1),
        ("all" | "always", _) => Occasion::Share(WHOLE),
        (_, Some(Ok(0))) => return Err("counting starts at 1st".to_owned()),
        (_, Some(Ok(nth))) => Occasion::Nth(nth),
        _ if word.ends_with('%') => {
            let share = units::share(word).ok_or("a share is from 0% to 100%, as in 0.5%")?;
            match (share * f64::from(WHOLE)).round() as u32 {
                0 if share != 0.0 => return Err("the least share is 0.0001%".to_owned()),
                millionths => Occasion::Share(millionths),
            }
        }
        _ => return Ok(None),
    }))
}

impl Fault {
    fn new(kind: &Kind, values: &[String]) -> Result<Self, String> {
        let (mut when, mut time, mut which) = (None, None, 0);
        let examples = format!("write it as in {}", kind.examples);
        for value in values {
            let repeated = if value.parse::<f64>().is_ok() {
                return Err(format!(
                    "the number {value} lacks a unit or an ending; {examples}"
                ));
            } else if let Some(found) = occasion(value)? {
                when.replace(found).is_some()
            } else if let Some(bits) = kind.selection(value) {
                which |= bits;
                false
            } else if let Some(found) = units::time(value).filter(|_| kind.time != Time::None) {
                time.replace(found).is_some()
            } else {
                return Err(format!("it takes no {value:?}; {examples}"));
            };
            if repeated {
                return Err(format!(
                    "it takes {value:?} or the value before that, not both"
                ));
            }
        }
        let when = when
            .or(kind.default_when)
            .filter(|when| (kind.allows)(*when));
        let (when, amount) = match when.ok_or(format!(
            "it must say when it strikes, in a way that suits it; {examples}"
        ))? {
            Occasion::Now => (sys::RXEDV_WHEN_AT_ONCE, 0),
            Occasion::Share(millionths) => (sys::RXEDV_WHEN_SHARE, millionths),
            Occasion::Nth(nth) => (sys::RXEDV_WHEN_NTH, nth),
        };
        let time = match (kind.time, time) {
            (_, Some(Duration::ZERO)) => return Err("its time cannot be zero".to_owned()),
            (Time::Hold(_), Some(time)) if time > MAX_HOLD => {
                return Err("its time is at most 10s".to_owned())
            }
            (Time::Hold(usual), time) => time
                .or(usual)
                .ok_or(format!("it needs a time; {examples}"))?,
            (_, time) => time.unwrap_or_default(),
        };
        Ok(Self(sys::rxedv_fault {
            kind: kind.number,
            which: if which == 0 {
                kind.default_which
            } else {
                which
            },
            when,
            amount,
            time_ns: time.as_nanos().try_into().unwrap_or(u64::MAX),
        }))
    }

    /// Returns whether the seed decides when it strikes.
    pub fn is_random(&self) -> bool {
        self.0.when == sys::RXEDV_WHEN_SHARE && (1..WHOLE).contains(&self.0.amount)
    }

    /// Returns the names of all faults.
    pub fn names() -> impl Iterator<Item = &'static str> {
        KINDS.iter().map(|kind| kind.names[0])
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(fault) = self;
        let Some(kind) = KINDS.iter().find(|kind| kind.number == fault.kind) else {
            // The driver is newer than this library.
            return write!(out, "fault-{}", fault.kind);
        };
        write!(out, "{}=", kind.names[0])?;
        if fault.time_ns != 0 {
            let time = humantime::format_duration(Duration::from_nanos(fault.time_ns));
            write!(out, "{},", time.to_string().replace(' ', ""))?;
        }
        match (fault.when, fault.amount) {
            (sys::RXEDV_WHEN_AT_ONCE, _) => write!(out, "now"),
            (sys::RXEDV_WHEN_SHARE, WHOLE) => write!(out, "all"),
            (sys::RXEDV_WHEN_SHARE, share) => {
                write!(out, "{}%", f64::from(share) / f64::from(WHOLE / 100))
            }
            (_, nth) => match (nth % 100 / 10, nth % 10) {
                (1, _) | (_, 0 | 4..) => write!(out, "{nth}th"),
                (_, last) => write!(out, "{nth}{}", ["st", "nd", "rd"][last as usize - 1]),
            },
        }?;
        if fault.which != kind.default_which {
            let chosen = kind
                .choices
                .iter()
                .filter(|(_, bit)| fault.which & bit != 0);
            chosen
                .map(|(names, _)| names[0])
                .try_for_each(|name| write!(out, ",{name}"))?;
        }
        Ok(())
    }
}

impl FromStr for Faults {
    /// What is wrong, for people.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = || Fault::names().collect::<Vec<_>>().join(", ");
        let is_name = |word: &str| word == "seed" || Kind::named(word).is_some();
        let (mut faults, mut seed) = (Vec::new(), None);
        for group in words(text).chunk_by(|_, next| !is_name(next)) {
            let (name, values) = (&group[0], &group[1..]);
            match (Kind::named(name), values) {
                (Some(kind), _) => {
                    faults.push(Fault::new(kind, values).map_err(|why| format!("{name}: {why}"))?)
                }
                (None, [number])
                    if name == "seed" && seed.is_none() && number.parse::<u64>().is_ok() =>
                {
                    seed = number.parse().ok()
                }
                _ if name == "seed" => {
                    return Err("give one seed, a whole number, as in seed=7".to_owned())
                }
                _ => return Err(format!("no fault is called {name:?}; there are {}", all())),
            }
        }
        match faults.len() {
            0 => Err(format!("no fault is given; there are {}", all())),
            1..=MAX_FAULTS => Ok(Self {
                seed_is_drawn: seed.is_none() && faults.iter().any(Fault::is_random),
                // Few digits, since people copy it.
                seed: seed.unwrap_or_else(|| RandomState::new().hash_one(0) % 1_000_000_000),
                faults,
            }),
            _ => Err(format!("give at most {MAX_FAULTS} faults at once")),
        }
    }
}
