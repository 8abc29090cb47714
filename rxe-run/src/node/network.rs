// SPDX-License-Identifier: GPL-2.0

//! The node's interfaces, addresses and RDMA device.

use std::{
    fs,
    net::{
        IpAddr,
        Ipv6Addr, //
    },
    thread,
    time::Duration,
};

use anyhow::{
    Context,
    Result, //
};
use netlink_packet_route::{
    address::{
        AddressAttribute,
        AddressMessage, //
    },
    link::{
        LinkAttribute,
        LinkFlags,
        LinkMessage, //
    },
    neighbour::{
        NeighbourAddress,
        NeighbourAttribute,
        NeighbourMessage,
        NeighbourState, //
    },
    route::{
        RouteAttribute,
        RouteHeader,
        RouteMessage,
        RouteProtocol,
        RouteType, //
    },
    rule::{
        RuleAction,
        RuleAttribute,
        RuleMessage,
        RulePortRange, //
    },
    AddressFamily, IpProtocol, RouteNetlinkMessage,
};
use nix::net::if_::if_nametoindex;

use super::{
    netlink,
    set, //
};
use crate::{
    protocol::NodeConfig,
    topology::NodeId, //
};

const ROCE_PORT: u16 = 4791;
const LOCAL_TABLE: u8 = 255;
const HAIRPIN_TABLE: u8 = 100;

/// Returns once `rxe0` is active and has its GIDs.
pub fn set_up(config: &NodeConfig) -> Result<()> {
    // ib_core finds no IPv6 neighbour while an address is tentative. There is no router to ask.
    for interface in ["all", "default", "vec0"] {
        for name in ["accept_dad", "router_solicitations"] {
            set(&format!("/proc/sys/net/ipv6/conf/{interface}/{name}"), "0")?;
        }
    }
    set("/proc/sys/net/core/devconf_inherit_init_net", "1")?;
    set("/proc/sys/net/ipv4/ping_group_range", "0 2147483647")?;

    let (id, index) = (config.id, if_nametoindex("vec0")?);
    bring_up(if_nametoindex("lo")?, "lo")?;
    bring_up(index, "eth0")?;
    netlink::add_rxe_link("rxe0", "eth0").context("cannot add rxe0")?;
    wait_for_port("state", |state| state.contains("ACTIVE"))?;
    // ib_core adds GIDs in the background, and so not surely in order unless we wait for each.
    wait_for_gid(0, id.link_local())?;
    add_address(index, id.ipv4().into(), 24)?;
    wait_for_gid(1, id.ipv4().to_ipv6_mapped())?;
    add_address(index, id.ipv6().into(), 64)?;
    wait_for_gid(2, id.ipv6())?;
    if config.hairpin {
        send_own_packets_through_the_switch(id, index)?;
    }
    Ok(())
}

fn wait_for_gid(index: usize, gid: Ipv6Addr) -> Result<()> {
    wait_for_port(&format!("gids/{index}"), |text| text.parse() == Ok(gid))
}

/// If the file never has the right text, rxe-run gives up on the node.
fn wait_for_port(file: &str, is_right: impl Fn(&str) -> bool) -> Result<()> {
    let path = format!("/sys/class/infiniband/rxe0/ports/1/{file}");
    while !is_right(fs::read_to_string(&path)?.trim()) {
        thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

fn bring_up(index: u32, name: &str) -> Result<()> {
    let mut link = LinkMessage::default();
    link.header.index = index;
    (link.header.flags, link.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
    link.attributes.push(LinkAttribute::IfName(name.into()));
    netlink::route(RouteNetlinkMessage::SetLink(link))
}

fn add_address(index: u32, address: IpAddr, prefix: u8) -> Result<()> {
    let mut message = AddressMessage::default();
    message.header.family = family(address);
    (message.header.index, message.header.prefix_len) = (index, prefix);
    message.attributes.push(AddressAttribute::Local(address));
    netlink::route(RouteNetlinkMessage::NewAddress(message))
}

/// Routes the RoCE packets that the node sends to itself out of eth0, to its own MAC address.
fn send_own_packets_through_the_switch(id: NodeId, index: u32) -> Result<()> {
    set("/sys/class/infiniband/rxe0/loopback", "wire")?;
    set("/proc/sys/net/ipv4/conf/eth0/accept_local", "1")?;
    for family in [AddressFamily::Inet, AddressFamily::Inet6] {
        let rule = |priority, table, selectors: &[RuleAttribute]| {
            let mut rule = RuleMessage::default();
            (rule.header.family, rule.header.table) = (family, table);
            rule.header.action = RuleAction::ToTable;
            rule.attributes = [selectors, &[RuleAttribute::Priority(priority)]].concat();
            rule
        };
        let own_roce_packets = [
            RuleAttribute::Iifname("lo".into()),
            RuleAttribute::IpProtocol(IpProtocol::Udp),
            RuleAttribute::DestinationPortRange(RulePortRange {
                start: ROCE_PORT,
                end: ROCE_PORT,
            }),
        ];
        // The table of local addresses must give up its first place.
        for message in [
            RouteNetlinkMessage::NewRule(rule(1, HAIRPIN_TABLE, &own_roce_packets)),
            RouteNetlinkMessage::NewRule(rule(2, LOCAL_TABLE, &[])),
            RouteNetlinkMessage::DelRule(rule(0, LOCAL_TABLE, &[])),
        ] {
            netlink::route(message)?;
        }
    }
    for address in [id.ipv4().into(), id.ipv6().into(), id.link_local().into()] {
        let mut route = RouteMessage::default();
        route.header = RouteHeader {
            address_family: family(address),
            destination_prefix_length: if IpAddr::is_ipv4(&address) { 32 } else { 128 },
            table: HAIRPIN_TABLE,
            protocol: RouteProtocol::Static,
            kind: RouteType::Unicast,
            ..RouteHeader::default()
        };
        let destination = RouteAttribute::Destination(address.into());
        route.attributes = vec![destination, RouteAttribute::Oif(index)];
        netlink::route(RouteNetlinkMessage::NewRoute(route))?;

        let mut neighbour = NeighbourMessage::default();
        (neighbour.header.family, neighbour.header.ifindex) = (family(address), index);
        neighbour.header.state = NeighbourState::Permanent;
        neighbour.attributes = vec![
            NeighbourAttribute::Destination(NeighbourAddress::from(address)),
            NeighbourAttribute::LinkLayerAddress(id.mac().into()),
        ];
        netlink::route(RouteNetlinkMessage::NewNeighbour(neighbour))?;
    }
    Ok(())
}

fn family(address: IpAddr) -> AddressFamily {
    match address {
        IpAddr::V4(_) => AddressFamily::Inet,
        IpAddr::V6(_) => AddressFamily::Inet6,
    }
}
