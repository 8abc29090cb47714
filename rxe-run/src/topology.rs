// SPDX-License-Identifier: GPL-2.0

//! The names and addresses of the nodes.

use std::{
    fmt,
    net::{
        Ipv4Addr,
        Ipv6Addr, //
    },
};

use serde::{
    Deserialize,
    Serialize, //
};

/// The folder in each node that holds `rsh` and the list of nodes.
pub const RUN_FOLDER: &str = "/run/rxe-run";
/// Where `rsh` reaches its node's init.
pub const SOCKET: &str = "/run/rxe-run/socket";

/// A node's number. It is also the last part of the node's name and of each of its addresses.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct NodeId(pub u8);

impl NodeId {
    /// Where the command runs.
    pub const FIRST: Self = Self(1);

    /// Returns the nodes of a cluster of `count`.
    pub fn all(count: u8) -> impl Iterator<Item = Self> {
        (1..=count).map(Self)
    }

    pub fn ipv4(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 0, 0, self.0)
    }

    /// Its last group reads like the decimal number, as in `fd00::12` for node 12.
    pub fn ipv6(self) -> Ipv6Addr {
        let digits = u16::from(self.0 / 10) * 16 + u16::from(self.0 % 10);
        Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, digits)
    }

    pub fn mac(self) -> [u8; 6] {
        [2, 0, 0, 0, 0, self.0]
    }

    /// Returns the address that the kernel derives from [`Self::mac`].
    pub fn link_local(self) -> Ipv6Addr {
        Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0xff, 0xfe00, self.0.into())
    }

    /// Returns the name of its IPv6 address.
    pub fn ipv6_name(self) -> String {
        format!("{self}-ip6")
    }
}

/// The host name.
impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node{}", self.0)
    }
}
