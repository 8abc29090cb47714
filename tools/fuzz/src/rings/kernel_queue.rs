// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's queue, which is used in the middle of its resizes.

use std::collections::VecDeque;

use arbitrary::Arbitrary;

use crate::{
    queue::fifo::{
        Fifo,
        Resizable,
        CHUNK, //
    },
    script::Script,
};

#[derive(Arbitrary, Debug)]
enum Step {
    Push(u8),
    Pop(u8),
    BeginResize(u8),
    ContinueResize,
}

fn create(entries: u8) -> Resizable<u32> {
    Resizable::new(Fifo::new(entries.into(), || Ok(0)).expect("it is small"))
}

pub(super) fn check(mut script: Script<'_>) {
    let (mut queue, mut model, mut numbers) = (create(script.take()), VecDeque::new(), 1..);
    // How many entries are still in the old queue, during a resize.
    let mut unmoved: Option<u32> = None;
    for step in script.steps() {
        match step {
            Step::Push(count) => {
                for number in numbers.by_ref().take(count.into()) {
                    let pushed = queue.push(|place| {
                        *place = number;
                        Ok(())
                    });
                    assert_eq!(pushed.is_ok(), model.len() < queue.capacity() as usize);
                    model.extend(pushed.ok().map(|()| number));
                }
            }
            Step::Pop(count) => {
                for _ in 0..count {
                    assert_eq!(queue.oldest(), model.front());
                    assert_eq!(queue.pop().copied(), model.pop_front());
                }
                unmoved = unmoved.map(|left| left.saturating_sub(count.into()));
            }
            Step::BeginResize(entries) => {
                let begun = queue.begin_resize(&mut create(entries)).is_ok();
                assert_eq!(begun, unmoved.is_none() && model.len() <= entries.into());
                if begun {
                    assert_eq!(queue.capacity(), entries.into());
                    unmoved = Some(queue.pending());
                }
            }
            Step::ContinueResize => {
                let (mut spent, resizing) = (None, unmoved.is_some());
                unmoved = unmoved.and_then(|left| left.checked_sub(CHUNK));
                assert_eq!(queue.continue_resize(&mut spent), unmoved.is_some());
                assert_eq!(spent.is_some(), resizing && unmoved.is_none());
            }
        }
        assert_eq!(queue.pending() as usize, model.len());
    }
}
