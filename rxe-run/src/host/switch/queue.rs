// SPDX-License-Identifier: GPL-2.0

//! One direction of a link, with a rate and a delay.

use std::{
    sync::{
        mpsc,
        Mutex, //
    },
    thread,
    time::{
        Duration,
        Instant, //
    },
};

/// Takes a frame.
pub type Sink = Box<dyn Fn(&[u8]) + Send + Sync>;

/// A link's buffer holds this long a burst, as in a switch with deep buffers. A node gets the
/// host's CPU in slices of several milliseconds, and must be able to keep the link busy meanwhile.
const BUFFER_TIME: Duration = Duration::from_millis(20);
/// On a slow link it holds at least this many frames: a whole GSO batch.
const BUFFER_FRAMES: usize = 64;
/// Bounds the memory of a long link, or of one whose receiver has stopped.
const MAX_BYTES_UNDER_WAY: usize = 64 << 20;

/// Returns a sink whose frames reach `sink` at up to `rate` bits a second, and `delay` later.
pub fn shape(rate: Option<u64>, delay: Duration, max_frame: usize, sink: Sink) -> Sink {
    if rate.is_none() && delay.is_zero() {
        return sink;
    }
    let (sender, under_way) = mpsc::sync_channel(MAX_BYTES_UNDER_WAY / max_frame);
    thread::spawn(move || {
        for (due, frame) in under_way {
            let frame: Vec<u8> = frame;
            thread::sleep(Instant::saturating_duration_since(&due, Instant::now()));
            sink(&frame);
        }
    });
    let time_of = move |bytes: usize| match rate {
        Some(rate) => Duration::from_secs_f64(bytes as f64 * 8.0 / rate as f64),
        None => Duration::ZERO,
    };
    let buffer = BUFFER_TIME.max(time_of(BUFFER_FRAMES * max_frame));
    let busy_until = Mutex::new(Instant::now());
    Box::new(move |frame| {
        let mut busy_until = busy_until.lock().expect("a panic ends the program");
        let now = Instant::now();
        let sent = now.max(*busy_until) + time_of(frame.len());
        if sent <= now + buffer && sender.try_send((sent + delay, frame.to_vec())).is_ok() {
            *busy_until = sent;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers `count` frames of 1250 bytes at once. Returns the number of each that arrives, and when.
    fn burst(rate: Option<u64>, delay: Duration, count: u8) -> Vec<(u8, Duration)> {
        let (start, (sender, arrivals)) = (Instant::now(), mpsc::channel());
        let note = move |frame: &[u8]| sender.send((frame[0], start.elapsed())).unwrap();
        let link = shape(rate, delay, 1250, Box::new(note));
        (0..count).for_each(|number| link(&[number; 1250]));
        drop(link);
        arrivals.iter().collect()
    }

    #[test]
    fn a_slow_link_takes_a_whole_batch_and_drops_the_tail_of_more() {
        let arrivals = burst(Some(1_000_000), Duration::ZERO, 200);
        // A frame takes 10 ms, so a stalled test would let a few more in.
        assert!((64..128).contains(&arrivals.len()), "{}", arrivals.len());
        for (index, (number, time)) in (0..64).zip(arrivals) {
            assert_eq!(number, index);
            assert!(time >= Duration::from_millis(10) * (u32::from(index) + 1));
        }
    }

    #[test]
    fn delays_do_not_add_up_or_lose_anything() {
        let delay = Duration::from_millis(100);
        let arrivals = burst(None, delay, 200);
        assert!(arrivals.iter().map(|each| each.0).eq(0..200));
        assert!(arrivals
            .iter()
            .all(|each| (delay..delay * 50).contains(&each.1)));
    }
}
