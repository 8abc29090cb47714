// SPDX-License-Identifier: GPL-2.0

//! A ring that the driver fills.

use arbitrary::Arbitrary;
use rdma_kernel::rdma::udata::Udata;

use super::process::{
    Abuse,
    Process,
    PRODUCER, //
};
use crate::{
    abi::Completion,
    queue::ring::{
        End, //
        Ring,
    },
    script::Script,
};

const SIZE: usize = size_of::<Completion>();

#[derive(Arbitrary, Debug)]
enum Step {
    Push(u8),
    Poll,
    Resize(u8),
    Abuse(Abuse),
}

fn create(entries: u8) -> (Ring, Process) {
    let (udata, entries) = (Udata::default(), entries.into());
    let ring = Ring::new(End::Producer, entries, SIZE, None, &udata).expect("it is small");
    (ring, Process::map(&udata, PRODUCER, entries, SIZE))
}

pub(super) fn check(mut script: Script<'_>) {
    let (mut ring, mut process) = create(script.take());
    for step in script.steps() {
        let pending = process.pending().len() as u32;
        assert_eq!((ring.pending(), ring.capacity()), (pending, process.mask));
        match step {
            Step::Push(_) if pending == process.mask => {}
            Step::Push(byte) => process.expect(Some(1), &[byte; SIZE], || {
                let written = ring.slot(0).and_then(|slot| slot.write(&[byte; SIZE]));
                assert_eq!(written, Some(SIZE));
                ring.advance(1);
            }),
            Step::Poll => process.step(),
            Step::Resize(entries) => {
                let (mut other, mapped) = create(entries);
                let resized = process.expect(None, &[], || {
                    let snapshot = ring.snapshot();
                    let memory = ring.swap(&mut other, &snapshot);
                    memory.map(|memory| snapshot.copy_to(&memory)).is_ok()
                });
                assert_eq!(resized, pending <= mapped.mask);
                if resized {
                    process.resize(mapped);
                }
            }
            Step::Abuse(abuse) => process.abuse(abuse),
        }
    }
}
