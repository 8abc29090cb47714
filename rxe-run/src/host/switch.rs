// SPDX-License-Identifier: GPL-2.0

//! The Ethernet switch between the nodes, and the links to it.
//!
//! A frame is recorded, may be lost, crosses its sender's link, and then its receiver's. The rate
//! limits both links, so that several senders can congest one receiver. The delay applies once.

mod queue;

use std::{
    collections::HashMap,
    fs::File,
    io::BufWriter,
    os::unix::net::UnixDatagram,
    sync::{
        Arc,
        Mutex, //
    },
    thread,
    time::{
        Duration,
        SystemTime, //
    },
};

use anyhow::{
    Context,
    Result, //
};
use pcap_file::pcap::{
    PcapPacket,
    PcapWriter, //
};
use queue::Sink;

use super::options::Options;
use crate::client::{
    Event,
    EventSender, //
};

/// The Ethernet header with two VLAN tags.
const MAX_HEADER: usize = 22;
/// More than the nodes' interfaces can have in earnest. Frames for others go to all ports.
const MAX_LEARNED: usize = 4096;
const PCAP_FAILURE: &str = "--pcap: cannot write the file";

type Mac = [u8; 6];
type Capture = Mutex<PcapWriter<BufWriter<File>>>;

/// Returns a wire for each node, which carries one frame in each datagram.
pub fn start(
    options: &Options,
    pcap: Option<File>,
    events: &EventSender,
) -> Result<Vec<UnixDatagram>> {
    let capture = pcap.map(open_capture).transpose().context(PCAP_FAILURE)?;
    let pairs: Result<Vec<_>, _> = (0..options.nodes).map(|_| UnixDatagram::pair()).collect();
    let (wires, ports): (_, Vec<_>) = pairs?.into_iter().map(|(a, b)| (a, Arc::new(b))).unzip();
    let (rate, max_frame) = (options.rate, usize::from(options.mtu) + MAX_HEADER);
    let downlink = |port: &Arc<UnixDatagram>| {
        let port = port.clone();
        // This fails only for a node that has ended, which its init's line reports.
        let deliver = Box::new(move |frame: &[u8]| drop(port.send(frame)));
        queue::shape(rate, options.delay.unwrap_or_default(), max_frame, deliver)
    };
    let switch = Arc::new(Switch {
        downlinks: ports.iter().map(downlink).collect(),
        learned: Mutex::default(),
        hairpin: options.hairpin(),
        loss: options.loss.unwrap_or(0.0),
        capture,
    });
    for (number, port) in ports.into_iter().enumerate() {
        let forwarder = switch.clone();
        let forward = Box::new(move |frame: &[u8]| forwarder.forward(number, frame));
        let uplink = queue::shape(rate, Duration::ZERO, max_frame, forward);
        let (switch, events) = (switch.clone(), events.clone());
        thread::spawn(move || {
            if let Err(error) = switch.receive(&port, max_frame, &uplink) {
                events.send(Event::Failure(error));
            }
        });
    }
    Ok(wires)
}

struct Switch {
    downlinks: Vec<Sink>,
    /// The port on which each address was last seen.
    learned: Mutex<HashMap<Mac, usize>>,
    /// Whether a frame may go back to the port that it came from.
    hairpin: bool,
    loss: f64,
    capture: Option<Capture>,
}

impl Switch {
    fn receive(&self, port: &UnixDatagram, max_frame: usize, uplink: &Sink) -> Result<()> {
        let mut buffer = vec![0; max_frame];
        loop {
            let size = port.recv(&mut buffer).context("the switch has failed")?;
            let frame = &buffer[..size];
            if let Some(capture) = &self.capture {
                record(capture, frame).context(PCAP_FAILURE)?;
            }
            if fastrand::f64() >= self.loss || resolves_a_neighbour(frame) {
                uplink(frame);
            }
        }
    }

    fn forward(&self, from: usize, frame: &[u8]) {
        let address = |at: usize| frame.get(at..)?.first_chunk::<6>().copied();
        let (Some(destination), Some(source)) = (address(0), address(6)) else {
            return;
        };
        let known = {
            let mut learned = self.learned.lock().expect("a panic ends the program");
            if learned.len() < MAX_LEARNED {
                learned.insert(source, from);
            }
            learned.get(&destination).copied()
        };
        for (to, downlink) in self.downlinks.iter().enumerate() {
            if known.map_or(to != from, |port| {
                to == port && (to != from || self.hairpin)
            }) {
                downlink(frame);
            }
        }
    }
}

/// These frames are never lost. ib_core gives up on a neighbour before Linux asks a second time,
/// so programs would fail at random while they connect.
fn resolves_a_neighbour(frame: &[u8]) -> bool {
    const ARP: [u8; 2] = [0x08, 0x06];
    const IPV6: [u8; 2] = [0x86, 0xdd];
    const ICMPV6: u8 = 58;
    match frame.get(12..).and_then(<[u8]>::split_first_chunk) {
        Some((&ARP, _)) => true,
        // Neighbour solicitations and advertisements.
        Some((&IPV6, packet)) => {
            matches!(
                (packet.get(6), packet.get(40)),
                (Some(&ICMPV6), Some(135 | 136))
            )
        }
        _ => false,
    }
}

fn open_capture(file: File) -> Result<Capture> {
    let mut writer = PcapWriter::new(BufWriter::with_capacity(1 << 16, file))?;
    writer.flush()?;
    Ok(Mutex::new(writer))
}

/// Each frame is one write, so that the file is whole however rxe-run ends.
fn record(capture: &Capture, frame: &[u8]) -> Result<()> {
    let mut writer = capture.lock().expect("a panic ends the program");
    let now = SystemTime::UNIX_EPOCH.elapsed()?;
    writer.write_packet(&PcapPacket::new(now, frame.len().try_into()?, frame)?)?;
    Ok(writer.flush()?)
}
