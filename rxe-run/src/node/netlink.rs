// SPDX-License-Identifier: GPL-2.0

//! Requests to the kernel over netlink.

use std::io;

use anyhow::{
    bail,
    Result, //
};
use netlink_packet_core::{
    DefaultNla,
    Emitable,
    NetlinkHeader,
    NetlinkMessage,
    NetlinkPayload,
    NetlinkSerializable,
    NLM_F_ACK,
    NLM_F_CREATE,
    NLM_F_REQUEST, //
};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_sys::{
    protocols::{
        NETLINK_RDMA,
        NETLINK_ROUTE, //
    },
    Socket,
};

/// Does what one `ip` command would.
pub fn route(message: RouteNetlinkMessage) -> Result<()> {
    let flags = match message {
        RouteNetlinkMessage::DelRule(_) | RouteNetlinkMessage::SetLink(_) => 0,
        _ => NLM_F_CREATE,
    };
    request(NETLINK_ROUTE, flags, message)
}

/// Does what `rdma link add NAME type rxe netdev NETDEV` would.
pub fn add_rxe_link(name: &str, netdev: &str) -> Result<()> {
    // From the kernel's <rdma/rdma_netlink.h>.
    const DEV_NAME: u16 = 2;
    const NDEV_NAME: u16 = 51;
    const LINK_TYPE: u16 = 65;
    let text = |(kind, text)| DefaultNla::new(kind, format!("{text}\0").into());
    let attributes = [(DEV_NAME, name), (NDEV_NAME, netdev), (LINK_TYPE, "rxe")];
    request(NETLINK_RDMA, 0, NewRdmaLink(attributes.map(text)))
}

struct NewRdmaLink([DefaultNla; 3]);

impl NetlinkSerializable for NewRdmaLink {
    fn message_type(&self) -> u16 {
        const NLDEV: u16 = 5;
        const NEWLINK: u16 = 3;
        (NLDEV << 10) | NEWLINK
    }

    fn buffer_len(&self) -> usize {
        self.0.as_slice().buffer_len()
    }

    fn serialize(&self, buffer: &mut [u8]) {
        self.0.as_slice().emit(buffer)
    }
}

fn request(protocol: isize, flags: u16, message: impl NetlinkSerializable) -> Result<()> {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    let mut message = NetlinkMessage::new(header, NetlinkPayload::InnerMessage(message));
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let socket = Socket::new(protocol)?;
    socket.send(&bytes, 0)?;
    let (reply, _) = socket.recv_from_full()?;
    match NetlinkMessage::<RouteNetlinkMessage>::deserialize(&reply)?.payload {
        NetlinkPayload::Error(error) if error.code.is_none() => Ok(()),
        NetlinkPayload::Error(error) => Err(io::Error::from(error).into()),
        _ => bail!("the kernel has sent no acknowledgement"),
    }
}
