// SPDX-License-Identifier: GPL-2.0

//! The pipes and pseudo-terminals of a command, with a thread for each way.

use std::{
    collections::HashMap,
    fs::File,
    io::{
        ErrorKind,
        Read,
        Write, //
    },
    os::fd::{
        AsFd,
        OwnedFd, //
    },
    sync::{
        mpsc::{
            self,
            Receiver,
            Sender, //
        },
        Arc, Weak,
    },
    thread::{
        self,
        JoinHandle, //
    },
};

use nix::{
    fcntl::{
        fcntl,
        open,
        FcntlArg,
        OFlag, //
    },
    poll::{
        poll,
        PollFd,
        PollFlags,
        PollTimeout, //
    },
    pty,
    sys::{
        eventfd::{
            EfdFlags,
            EventFd, //
        },
        stat::Mode,
        termios::{
            self,
            InputFlags,
            LocalFlags,
            OutputFlags,
            SetArg, //
        },
    },
    unistd::{
        fchown,
        pipe2, //
    },
};
use serde_bytes::ByteBuf;

use super::session::{
    Client,
    Event, //
};
use crate::{
    protocol::{
        Command,
        Reply,
        Request,
        StreamId,
        StreamKind,
        TerminalModes,
        WindowSize,
        CHUNK, //
    },
    sys,
};

/// An input pipe holds one page. It is then writable just when the command has read all of it.
const PAGE: usize = 4096;
/// The most that an unprivileged command can make a pipe hold, and so can have left in it.
const MAX_PIPE_SIZE: usize = 1 << 20;

pub struct Streams {
    /// How many [`Event::OutputEnded`] are still to come.
    pub open_outputs: usize,
    inputs: HashMap<StreamId, Sender<ByteBuf>>,
    input_threads: Vec<JoinHandle<()>>,
    /// Each message allows the thread of that output one more chunk.
    outputs: HashMap<StreamId, Sender<()>>,
    /// The threads own them, so that the command sees a hang-up once those have ended.
    terminals: Vec<Weak<File>>,
    /// Readable once the threads are to wait for the command no longer.
    end: Arc<EventFd>,
}

impl Streams {
    /// Also returns the command's end of each stream.
    pub fn open(
        command: &Command,
        client: &Client,
        events: &Sender<Event>,
    ) -> nix::Result<(Self, Vec<OwnedFd>)> {
        let mut streams = Self {
            open_outputs: 0,
            inputs: HashMap::new(),
            input_threads: Vec::new(),
            outputs: HashMap::new(),
            terminals: Vec::new(),
            end: Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?),
        };
        let mut files = Vec::new();
        for (id, kind) in command.streams.iter().map(|each| &each.kind).enumerate() {
            let (ours, theirs) = open_ends(kind)?;
            fcntl(&ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            // Only the owner can open it again, as /dev/stdout.
            let user = &command.user;
            fchown(&theirs, Some(user.uid.into()), Some(user.gid.into()))?;
            files.push(theirs);
            let relay = Relay {
                id,
                file: Arc::new(ours.into()),
                end: streams.end.clone(),
                client: client.clone(),
            };
            streams.start(kind, relay, events.clone());
        }
        Ok((streams, files))
    }

    fn start(&mut self, kind: &StreamKind, relay: Relay, events: Sender<Event>) {
        if matches!(kind, StreamKind::Screen(_) | StreamKind::Terminal(..)) {
            self.terminals.push(Arc::downgrade(&relay.file));
        }
        if kind.has_input() {
            let (sender, chunks) = mpsc::channel();
            let (relay, is_pipe) = (relay.clone(), *kind == StreamKind::Input);
            self.inputs.insert(relay.id, sender);
            let thread = thread::spawn(move || relay.input(chunks, is_pipe));
            self.input_threads.push(thread);
        }
        if kind.has_output() {
            let (sender, written) = mpsc::channel();
            self.outputs.insert(relay.id, sender);
            self.open_outputs += 1;
            thread::spawn(move || {
                relay.output(written);
                events.send(Event::OutputEnded)
            });
        }
    }

    pub fn handle(&mut self, request: Request) {
        match request {
            Request::Input(id, data) if data.is_empty() => drop(self.inputs.remove(&id)),
            Request::Input(id, data) => drop(self.inputs.get(&id).map(|input| input.send(data))),
            Request::Written(id) => drop(self.outputs.get(&id).map(|output| output.send(()))),
            Request::Broken(id) => drop(self.outputs.remove(&id)),
            Request::Resize(size) => {
                for terminal in self.terminals.iter().filter_map(Weak::upgrade) {
                    sys::set_window_size(terminal, size);
                }
            }
            Request::Start(_) | Request::Signal(_) | Request::HangUp => {}
        }
    }

    /// Has each output end after what is in it now.
    pub fn end(&mut self) {
        self.inputs.clear();
        self.end.write(1).expect("the counter is far from full");
    }

    /// Has each output end at once.
    pub fn hang_up(&mut self) {
        self.outputs.clear();
        self.end();
    }

    /// Returns once the client has been told how much input the command has read.
    pub fn finish(mut self) {
        self.end();
        for thread in self.input_threads {
            thread.join().expect("a panic ends the program");
        }
    }
}

/// Returns our end of a new stream, and the command's.
fn open_ends(kind: &StreamKind) -> nix::Result<(OwnedFd, OwnedFd)> {
    match kind {
        StreamKind::Input => {
            let (reader, writer) = pipe2(OFlag::O_CLOEXEC)?;
            fcntl(&writer, FcntlArg::F_SETPIPE_SZ(PAGE as i32))?;
            Ok((writer, reader))
        }
        StreamKind::Output => pipe2(OFlag::O_CLOEXEC),
        StreamKind::Screen(size) => open_terminal(*size, None),
        StreamKind::Terminal(size, modes) => open_terminal(*size, Some(modes)),
    }
}

fn open_terminal(
    size: WindowSize,
    wanted: Option<&TerminalModes>,
) -> nix::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = pty::posix_openpt(flags)?;
    pty::unlockpt(&master)?;
    let terminal = open(pty::ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
    sys::set_window_size(&terminal, size);
    let mut modes = termios::tcgetattr(&terminal)?;
    match wanted {
        Some(wanted) => {
            modes.input_flags = InputFlags::from_bits_retain(wanted.input);
            modes.output_flags = OutputFlags::from_bits_retain(wanted.output);
            modes.local_flags = LocalFlags::from_bits_retain(wanted.local);
            modes.control_chars = wanted.characters;
        }
        // The caller's terminal is not in raw mode, and will process the output.
        None => modes.output_flags.remove(OutputFlags::OPOST),
    }
    termios::tcsetattr(&terminal, SetArg::TCSANOW, &modes)?;
    Ok((master.into(), terminal))
}

#[derive(Clone)]
struct Relay {
    id: StreamId,
    file: Arc<File>,
    end: Arc<EventFd>,
    client: Client,
}

impl Relay {
    fn output(self, written: Receiver<()>) {
        let mut buffer = vec![0; CHUNK];
        // A process that outlives the command could write for ever.
        let mut after_end = 0;
        while after_end <= MAX_PIPE_SIZE {
            let (_, ended) = self.wait(PollFlags::POLLIN);
            let count = match (&*self.file).read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && !ended => continue,
                Ok(0) | Err(_) => return,
                Ok(count) => count,
            };
            after_end += if ended { count } else { 0 };
            let data = ByteBuf::from(&buffer[..count]);
            self.client.send(Reply::Output(self.id, data));
            if written.recv().is_err() {
                return;
            }
        }
    }

    fn input(self, chunks: Receiver<ByteBuf>, is_pipe: bool) {
        for chunk in chunks {
            let taken = self.feed(&chunk, is_pipe);
            self.client.send(Reply::Consumed(self.id, taken));
            if taken < chunk.len() {
                return;
            }
        }
    }

    /// Gives `chunk` to the command, and returns how much of it the command has read.
    fn feed(&self, chunk: &[u8], is_pipe: bool) -> usize {
        let mut written = 0;
        while written < chunk.len() {
            match (&*self.file).write(&chunk[written..chunk.len().min(written + PAGE)]) {
                Ok(count) => written += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return written,
            }
            let (ready, ended) = self.wait(PollFlags::POLLOUT);
            if ended || ready != PollFlags::POLLOUT {
                let unread = sys::unread_bytes(&self.file).ok().filter(|_| is_pipe);
                return written.saturating_sub(unread.unwrap_or(0));
            }
        }
        written
    }

    /// Waits for the file or for the end. Returns what the file is ready for, and whether it is the
    /// end.
    fn wait(&self, ready: PollFlags) -> (PollFlags, bool) {
        let mut files = [
            PollFd::new(self.file.as_fd(), ready),
            PollFd::new(self.end.as_fd(), PollFlags::POLLIN),
        ];
        while poll(&mut files, PollTimeout::NONE).is_err() {}
        let [file, end] = files.map(|each| each.revents().unwrap_or(PollFlags::empty()));
        (file, !end.is_empty())
    }
}
