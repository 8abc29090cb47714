// SPDX-License-Identifier: GPL-2.0

//! The types of `rdma_kernel::rdma` that the driver's queues name.

#[path = "../../../rust/rdma/dma"]
#[allow(dead_code, reason = "the verbs that revoke access are left out")]
pub mod dma {
    mod guard;

    pub(crate) use guard::DmaAccess;
    pub use guard::DmaGuard;
}

#[path = "../../../rust/rdma/wr"]
#[allow(dead_code, reason = "the parsing of C's requests is left out")]
pub mod wr {
    mod buffers;
    mod queue;
    mod request;

    pub use buffers::*;
    pub use queue::FinishedWr;
    pub use request::*;

    #[derive(Clone, Copy)]
    pub struct QueueCap {
        pub entries: u32,
        pub sges: u32,
    }
}

pub trait Driver {
    type Ah;
    type Mr;
}

pub mod ah {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct AddressVector(pub u32);

    pub trait Operations {
        fn address(&self) -> &AddressVector;
    }

    impl Operations for AddressVector {
        fn address(&self) -> &AddressVector {
            self
        }
    }
}

pub mod qp {
    pub struct QpCap {
        pub send: super::wr::QueueCap,
        pub inline: u32,
    }
}

pub mod srq {
    use std::{
        cell::Cell,
        rc::Rc, //
    };

    /// Counts the events.
    #[derive(Clone, Default)]
    pub struct Events(pub Rc<Cell<u32>>);

    impl Events {
        pub fn limit_reached(&self) {
            self.0.set(self.0.get() + 1);
        }
    }
}

pub mod udata {
    use std::{
        any::Any,
        cell::Cell, //
    };

    use crate::refusal::Refusal;

    #[derive(Default)]
    pub struct Udata(Cell<Option<Box<dyn Any>>>);
    pub struct MmapEntry;

    impl Udata {
        pub fn insert_mmap_entry(&self, memory: impl Any) -> Result<MmapEntry, Refusal> {
            self.0.set(Some(Box::new(memory)));
            Ok(MmapEntry)
        }

        /// Returns the memory of the last entry, as `mmap` would.
        pub fn map<T: Any>(&self) -> T {
            let inserted = self.0.take().and_then(|any| any.downcast().ok());
            *inserted.expect("memory of this type was inserted")
        }
    }

    impl MmapEntry {
        pub fn offset(&self) -> u64 {
            0
        }
    }
}
