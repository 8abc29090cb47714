// SPDX-License-Identifier: GPL-2.0

//! What the driver's queues ask of the rest of the driver.

pub(crate) struct Rxe;

impl rdma_kernel::rdma::Driver for Rxe {
    type Ah = rdma_kernel::rdma::ah::Address;
    type Mr = mr::Mr;
}

pub(crate) mod limits {
    use kernel::prelude::*;
    use rdma_kernel::rdma::srq::Capacity;

    pub(crate) const MAX_INLINE: u32 = 512;

    pub(crate) fn check_queue(capacity: Capacity) -> Result {
        (capacity.sges <= 32).then_some(()).ok_or(EINVAL)
    }
}

pub(crate) mod mr {
    use kernel::prelude::*;
    use roce::access::{
        Access,
        Key, //
    };

    /// Only a kernel consumer can name one in a request.
    pub(crate) enum Mr {}
    pub(crate) enum Registration {}

    impl Mr {
        pub(crate) fn registration(
            &self,
            _: Key,
            _: Access,
            _: u64,
            _: u64,
        ) -> Result<Registration> {
            match *self {}
        }
    }
}

pub(crate) mod qp {
    use kernel::sync::rcu::Guard;
    use rdma_kernel::rdma::ah::Address;
    use roce::{
        access::PdId,
        qp::{
            Mtu,
            Transport, //
        },
    };

    pub(crate) struct Qp {
        pub(crate) transport: Transport,
        pub(crate) pd_id: PdId,
        pub(crate) signal_all: bool,
        pub(crate) device: Device,
    }

    pub(crate) struct Device {
        pub(crate) addresses: Addresses,
        pub(crate) port: Port,
    }

    pub(crate) struct Addresses(pub(crate) Vec<(PdId, Address)>);

    impl Addresses {
        pub(crate) fn get(&self, number: u32, _: &Guard) -> Option<&(PdId, Address)> {
            self.0.get(number as usize)
        }
    }

    pub(crate) struct Port(pub(crate) Mtu);

    impl Port {
        pub(crate) fn mtu(&self) -> Mtu {
            self.0
        }
    }
}
