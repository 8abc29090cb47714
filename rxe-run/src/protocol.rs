// SPDX-License-Identifier: GPL-2.0

//! The messages between rxe-run, the nodes and rsh.
//!
//! A *session* is one run of a command. Its client sends [`Request`]s, and the node that runs the
//! command sends [`Reply`]s. Each stream has at most one chunk of data under way, so the queues
//! between the two need no limit, and a stream that nobody reads holds up nothing else.

use std::{
    ffi::CString,
    io::{
        self,
        Read,
        Write, //
    },
    ops::RangeInclusive,
    os::fd::RawFd,
    sync::mpsc::{
        self,
        Sender, //
    },
    thread,
    time::Duration,
};

use serde::{
    Deserialize,
    Serialize, //
};
use serde_bytes::ByteBuf;

use crate::topology::NodeId;

/// The most data in one message: what a pipe holds by default.
pub const CHUNK: usize = 64 * 1024;
/// Linux takes at most 6 MiB of arguments and environment, and no message holds more than those.
const MAX_MESSAGE: usize = 8 << 20;

/// The exit statuses of `timeout` and `env`.
pub const TIMED_OUT: u8 = 124;
pub const FAILED: u8 = 125;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

#[derive(Deserialize, Serialize)]
pub enum Message {
    /// From a node that can now receive.
    Hello,
    /// To a node, which answers `Done` once it is ready for sessions.
    Configure(NodeConfig),
    /// To a node, which answers `Done` once its processes are dead and their files written.
    ShutDown,
    Done,
    /// From a node that cannot go on.
    Failed(String),
    /// From a node whose device has had a failure.
    Explanation(String),
    /// To the given node.
    Request(NodeId, SessionId, Request),
    Reply(SessionId, Reply),
}

#[derive(Clone, Deserialize, Serialize)]
pub struct NodeConfig {
    pub id: NodeId,
    pub nodes: u8,
    /// Whether RoCE packets to its own address go through the switch.
    pub hairpin: bool,
    /// Whether /dev/shm is the host's.
    pub host_shm: bool,
    /// Whether to load all of this kernel's modules, and let `modprobe` find them.
    pub modules: bool,
    /// What to inject into its device.
    pub faults: Option<String>,
    /// Whether to send [`Message::Explanation`]s.
    pub explain: bool,
}

#[derive(Clone, Copy, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum SessionId {
    /// The one of rxe-run itself.
    Main,
    /// One of an rsh on this node, which has numbered it.
    Rsh(NodeId, u64),
}

/// An index into [`Command::streams`].
pub type StreamId = usize;

#[derive(Deserialize, Serialize)]
pub enum Request {
    Start(Box<Command>),
    /// Data for the command to read, or none at the end of the input.
    Input(StreamId, ByteBuf),
    /// The last [`Reply::Output`] has been written.
    Written(StreamId),
    /// The last [`Reply::Output`] had no reader.
    Broken(StreamId),
    Signal(Signal),
    Resize(WindowSize),
    /// The client has gone.
    HangUp,
}

#[derive(Deserialize, Serialize)]
pub enum Reply {
    /// The command did not start: the exit status, and why. Nothing follows.
    NotStarted(u8, String),
    /// The command has read this much of the last [`Request::Input`]. If that is not all of it, it
    /// will read no more.
    Consumed(StreamId, usize),
    Output(StreamId, ByteBuf),
    Stopped,
    /// The command has ended, but its output may still be under way.
    Ended {
        wait_status: i32,
        /// Whether it has failed, on a node that has killed a process for lack of memory.
        out_of_memory: bool,
    },
    /// Nothing follows.
    Finished,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Signal {
    pub number: i32,
    /// Whether it is for the command's whole process group.
    pub to_group: bool,
}

/// Signal N is bit N - 1.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// The numbers of all signals.
    pub const NUMBERS: RangeInclusive<i32> = 1..=64;

    pub fn contains(self, number: i32) -> bool {
        self.0 & (1 << (number - 1)) != 0
    }
}

/// A command, and all that a process inherits.
#[derive(Deserialize, Serialize)]
pub struct Command {
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub folder: CString,
    pub user: User,
    pub umask: u32,
    /// The soft and the hard limit of each resource, in the order of their numbers.
    pub limits: Vec<(u64, u64)>,
    pub ignored_signals: SignalSet,
    pub blocked_signals: SignalSet,
    pub streams: Vec<Stream>,
    /// How long processes that outlive the command may go on writing, if not until they close.
    pub linger: Option<Duration>,
}

#[derive(Deserialize, Serialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// A pipe or a pseudo-terminal of the command that stands for a file of the client.
#[derive(Deserialize, Serialize)]
pub struct Stream {
    pub kind: StreamKind,
    /// The command has it under each of these numbers.
    pub descriptors: Vec<RawFd>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub enum StreamKind {
    Input,
    Output,
    /// A terminal that is only written to.
    Screen(WindowSize),
    /// The command's controlling terminal.
    Terminal(WindowSize, TerminalModes),
}

impl StreamKind {
    pub fn has_input(&self) -> bool {
        matches!(self, Self::Input | Self::Terminal(..))
    }

    pub fn has_output(&self) -> bool {
        *self != Self::Input
    }
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

/// Those fields of `struct termios` that matter to a pseudo-terminal.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct TerminalModes {
    pub input: u32,
    pub output: u32,
    pub local: u32,
    pub characters: [u8; libc::NCCS],
}

impl Message {
    /// Waits for the next message. On the wire, each is preceded by its length.
    pub fn read(reader: &mut impl Read) -> io::Result<Self> {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_MESSAGE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn write(&self, writer: &mut impl Write) -> io::Result<()> {
        let mut bytes = postcard::to_extend(self, vec![0; 4]).map_err(io::Error::other)?;
        let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        writer.write_all(&bytes)
    }
}

/// Sends messages without ever waiting.
///
/// Messages to a peer that has gone are dropped. Whoever reads from that peer notices its end.
#[derive(Clone)]
pub struct Outbox(Sender<Message>);

impl Outbox {
    pub fn new(mut writer: impl Write + Send + 'static) -> Self {
        let (sender, queue) = mpsc::channel::<Message>();
        thread::spawn(move || queue.iter().try_for_each(|each| each.write(&mut writer)));
        Self(sender)
    }

    pub fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }
}
