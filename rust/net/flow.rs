// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers of a datagram, as a value. Any context.

use core::net::Ipv6Addr;

use kernel::prelude::*;
use zerocopy::byteorder::network_endian::{
    U16,
    U32, //
};
use zerocopy_derive::{
    Immutable,
    KnownLayout, //
};

pub(super) const UDP: u8 = 17;
/// Version 4, with a header of five words: no options.
const IPV4_NO_OPTIONS: u8 = 0x45;
/// What comes before an IPv4 address in its IPv6 form.
const MAPPED: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Ipv4Header {
    version_and_size: u8,
    tos: u8,
    length: U16,
    id: U16,
    fragment: U16,
    ttl: u8,
    protocol: u8,
    checksum: U16,
    source: [u8; 4],
    destination: [u8; 4],
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Ipv6Header {
    version_and_flow: U32,
    length: U16,
    protocol: u8,
    hop_limit: u8,
    source: [u8; 16],
    destination: [u8; 16],
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct UdpHeader {
    source: U16,
    pub(super) destination: U16,
    pub(super) length: U16,
    pub(super) checksum: U16,
}

impl UdpHeader {
    /// Returns what comes before the last bytes of `headers`, and those as a UDP header.
    #[inline]
    pub(super) fn split(headers: &[u8]) -> Option<(&[u8], Self)> {
        let (ip, udp) = headers.split_last_chunk::<{ size_of::<Self>() }>()?;
        Some((ip, zerocopy::transmute!(*udp)))
    }
}

/// The bytes of an IP header without options or extension headers.
pub(crate) enum IpHeader {
    V4([u8; 20]),
    V6([u8; 40]),
}

/// The fields of the IP and UDP headers that a flow's datagrams share, and the IPv4 ID of one of
/// them.
///
/// IPv4 addresses are held in their IPv6-mapped form.
#[derive(Clone, Copy)]
pub struct Flow {
    /// The sender's address.
    pub source: Ipv6Addr,
    /// The receiver's address, which decides the IP version.
    pub destination: Ipv6Addr,
    /// The sender's port.
    pub source_port: u16,
    /// The receiver's port.
    pub destination_port: u16,
    /// The traffic class, or type of service.
    pub traffic_class: u8,
    /// The hop limit, or time to live.
    pub hop_limit: u8,
    /// The flow label, for IPv6.
    pub label: u32,
    /// The flags and fragment offset, for IPv4.
    pub fragment: u16,
    /// The identification, for IPv4.
    pub id: u16,
}

impl Flow {
    /// The value of [`Self::fragment`] that forbids fragmentation.
    pub const DONT_FRAGMENT: u16 = 0x4000;

    /// Returns the source and destination, if this is an IPv4 flow.
    #[inline]
    pub fn ipv4(&self) -> Option<([u8; 4], [u8; 4])> {
        let (source, destination) = (self.source.octets(), self.destination.octets());
        let (prefix, destination) = destination.split_last_chunk()?;
        (prefix == MAPPED).then_some((*source.last_chunk()?, *destination))
    }

    /// Returns the size of the IP and UDP headers.
    #[inline]
    pub fn header_size(&self) -> usize {
        match self.ipv4() {
            Some(_) => size_of::<(Ipv4Header, UdpHeader)>(),
            None => size_of::<(Ipv6Header, UdpHeader)>(),
        }
    }

    /// Returns the IP header of a datagram with `payload_len` bytes, as it is on the wire.
    pub(crate) fn ip_header(&self, payload_len: u16) -> IpHeader {
        let udp = self.udp_header(payload_len).length.get();
        match self.ipv4_header(udp) {
            Some(mut header) => {
                header.checksum.set(!sum(0, header.as_bytes()));
                IpHeader::V4(zerocopy::transmute!(header))
            }
            None => IpHeader::V6(zerocopy::transmute!(self.ipv6_header(udp))),
        }
    }

    /// Returns the IPv4 header, without its checksum, if this is an IPv4 flow.
    #[inline]
    pub(super) fn ipv4_header(&self, udp_length: u16) -> Option<Ipv4Header> {
        let (source, destination) = self.ipv4()?;
        Some(Ipv4Header {
            version_and_size: IPV4_NO_OPTIONS,
            tos: self.traffic_class,
            length: udp_length.saturating_add(20).into(),
            id: self.id.into(),
            fragment: self.fragment.into(),
            ttl: self.hop_limit,
            protocol: UDP,
            checksum: U16::ZERO,
            source,
            destination,
        })
    }

    #[inline]
    pub(super) fn ipv6_header(&self, udp_length: u16) -> Ipv6Header {
        Ipv6Header {
            version_and_flow: (6 << 28 | self.flow_info()).into(),
            length: udp_length.into(),
            protocol: UDP,
            hop_limit: self.hop_limit,
            source: self.source.octets(),
            destination: self.destination.octets(),
        }
    }

    #[inline]
    pub(super) fn flow_info(&self) -> u32 {
        u32::from(self.traffic_class) << 20 | self.label & 0xf_ffff
    }

    #[inline]
    pub(super) fn udp_header(&self, payload_len: u16) -> UdpHeader {
        UdpHeader {
            source: self.source_port.into(),
            destination: self.destination_port.into(),
            length: payload_len.saturating_add(8).into(),
            checksum: U16::ZERO,
        }
    }

    /// Returns the sum of the pseudo-header, which checksum offload expects in the UDP header.
    pub(super) fn pseudo_sum(&self, udp_length: u16) -> u16 {
        let rest = sum(udp_length, &[0, UDP]);
        // The prefix of a mapped address is 0xffff, which is zero in ones' complement. So the same
        // sum serves IPv4 and IPv6.
        sum(sum(rest, &self.source.octets()), &self.destination.octets())
    }

    /// Returns true for the 48 bytes of IPv6 and UDP headers, and for 28 bytes that start with an
    /// IPv4 header whose IHL is 5. With options, those would not end in the UDP header.
    #[inline]
    pub(super) fn has_no_ipv4_options(headers: &[u8]) -> bool {
        headers.len() != size_of::<(Ipv4Header, UdpHeader)>()
            || headers.first() == Some(&IPV4_NO_OPTIONS)
    }

    /// Parses headers that are exactly an IP header, with no option or extension, and a UDP one.
    #[inline]
    pub(super) fn parse(headers: &[u8]) -> Option<Self> {
        let (ip, udp) = UdpHeader::split(headers)?;
        let (source_port, destination_port) = (udp.source.get(), udp.destination.get());
        if let Ok(ip) = Ipv4Header::ref_from_bytes(ip) {
            return (ip.version_and_size == IPV4_NO_OPTIONS && ip.protocol == UDP).then(|| Self {
                source: mapped(ip.source),
                destination: mapped(ip.destination),
                source_port,
                destination_port,
                traffic_class: ip.tos,
                hop_limit: ip.ttl,
                label: 0,
                fragment: ip.fragment.get(),
                id: ip.id.get(),
            });
        }
        let ip = Ipv6Header::ref_from_bytes(ip).ok()?;
        let word = ip.version_and_flow.get();
        let flow = Self {
            source: ip.source.into(),
            destination: ip.destination.into(),
            source_port,
            destination_port,
            traffic_class: (word >> 20 & 0xff) as u8,
            hop_limit: ip.hop_limit,
            label: word & 0xf_ffff,
            fragment: 0,
            id: 0,
        };
        // An IPv6 packet with an IPv4-mapped address could impersonate an IPv4 peer.
        let disguised = flow.source.to_ipv4_mapped().is_some() || flow.ipv4().is_some();
        (word >> 28 == 6 && ip.protocol == UDP && !disguised).then_some(flow)
    }
}

/// `Ipv4Addr::to_ipv6_mapped`, which would compile to a move for each byte.
#[inline(always)]
fn mapped(address: [u8; 4]) -> Ipv6Addr {
    Ipv6Addr::from_bits(0xffff << 32 | u128::from(u32::from_be_bytes(address)))
}

/// Adds the 16-bit words of `bytes` to `total` in ones' complement.
fn sum(mut total: u16, mut bytes: &[u8]) -> u16 {
    while let Some((word, rest)) = bytes.split_first_chunk() {
        let (low, carry) = total.overflowing_add(u16::from_be_bytes(*word));
        (total, bytes) = (low.wrapping_add(carry.into()), rest);
    }
    total
}
