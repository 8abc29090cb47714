// SPDX-License-Identifier: GPL-2.0

//! What the driver's queues use of the layers below them.

pub(crate) mod device {
    use kernel::sync::rcu::Guard;
    use rdma_kernel::rdma::ah::AddressVector;
    use roce::{
        access::PdId,
        qp::Mtu, //
    };

    pub(crate) struct Device {
        pub(crate) ahs: AhTable,
        pub(crate) port: Port,
    }

    pub(crate) struct AhTable(pub(crate) Vec<(PdId, AddressVector)>);

    impl AhTable {
        pub(crate) fn get(&self, number: u32, _: &Guard) -> Option<&(PdId, AddressVector)> {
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

pub(crate) mod mem {
    /// Only a kernel consumer has these.
    pub(crate) enum StagedPages {}
}
