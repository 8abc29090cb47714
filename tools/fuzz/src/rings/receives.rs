// SPDX-License-Identifier: GPL-2.0

//! A shared receive queue, which has all that a QP's own has.

use arbitrary::Arbitrary;
use rdma_kernel::rdma::{
    srq::Events,
    udata::Udata,
    wr::QueueCap, //
};
use roce::{
    access::PdId,
    fault::Status, //
};

use super::process::{
    contents,
    long,
    total,
    word,
    Abuse,
    Number,
    Process,
    CONSUMER, //
};
use crate::{
    queue::rq::{
        RecvQueue,
        RqStorage, //
    },
    script::Script,
};

const COUNT: usize = 28;
const SGES: usize = 40;

#[derive(Arbitrary, Debug)]
enum Step {
    Post(u64, Number, Vec<[u8; 16]>),
    Take,
    /// A new size, and a new limit.
    Modify(Option<u8>, Option<u8>),
    Clear,
    Abuse(Abuse),
}

fn create(entries: u8, sges: u32) -> (RqStorage, Process) {
    let (udata, entries) = (Udata::default(), u32::from(entries % 20));
    let store =
        RqStorage::new(QueueCap { entries, sges }, None, Some(&udata)).expect("it is small");
    let size = SGES + 16 * sges as usize;
    (store, Process::map(&udata, CONSUMER, entries, size))
}

pub(super) fn check(mut script: Script<'_>) {
    let (sges, events, mut limit) = (u32::from(script.take::<u8>() % 33), Events::default(), 0);
    let (store, mut process) = create(script.take(), sges);
    let queue = RecvQueue::new(store, PdId(0), sges, Some(events.clone())).expect("it is small");
    let mut receive = queue.new_wqe().expect("it is small");
    for step in script.steps() {
        let pending = process.pending().len() as u32;
        match step {
            Step::Post(id, count, list) => process.post(&[
                (0, &id.to_ne_bytes()),
                (COUNT, &count.bytes()),
                (SGES, list.as_flattened()),
            ]),
            Step::Take if pending == 0 => {
                assert_eq!(
                    process.expect(None, &[], || queue.take(&mut receive, 0)),
                    None
                )
            }
            Step::Take => {
                let entry = process.slot(process.driver);
                let count = word(&entry, COUNT);
                let list = (count <= sges).then(|| &entry[SGES..][..16 * count as usize]);
                let size = list.map(|list| total(list).min(u32::MAX.into()) as u32);
                if let Some(min_size) = size.and_then(|size| size.checked_add(1)) {
                    let left =
                        process.race(None, process.driver, || queue.take(&mut receive, min_size));
                    assert_eq!(left, size.map(Ok));
                }
                let min_size = size.unwrap_or(u32::MAX);
                let taken = process.race(Some(1), process.driver, || {
                    queue.take(&mut receive, min_size)
                });
                assert_eq!(taken, Some(size.ok_or(Status::LocalOperation)));
                assert_eq!(receive.id, long(&entry, 0));
                assert_eq!(contents(&receive.buffers), list.unwrap_or_default());
                let low = pending - 1 < limit;
                assert_eq!(events.0.take(), low.into());
                limit = if low { 0 } else { limit };
            }
            Step::Modify(entries, wanted) => {
                let (store, mapped) = entries.map(|entries| create(entries, sges)).unzip();
                let wanted = wanted.map(u32::from);
                let done = process.expect(None, &[], || queue.modify(store, wanted).is_ok());
                let (room, wanted) = (
                    mapped.as_ref().unwrap_or(&process).mask,
                    wanted.unwrap_or(limit),
                );
                assert_eq!(done, pending <= room && wanted <= room);
                limit = if done { wanted } else { limit };
                if let Some(mapped) = mapped.filter(|_| done) {
                    process.resize(mapped);
                }
            }
            Step::Clear => process.expect(Some(pending), &[], || queue.clear()),
            Step::Abuse(abuse) => process.abuse(abuse),
        }
        let (capacity, armed) = queue.query();
        assert_eq!((capacity.entries, armed), (process.mask, limit));
    }
    queue.close();
    assert_eq!(queue.take(&mut receive, 0), None);
}
