// SPDX-License-Identifier: GPL-2.0

//! Moves data between the caller's files and the command's streams, with a thread for each way.
//!
//! Input is only peeked at until the command has read it. So what the command leaves unread is
//! still there for the next program, as in `while read name; do rxe-run ...; done <list`.

use std::{
    collections::HashMap,
    fs::File,
    io::{
        self,
        Read,
        Seek,
        Write, //
    },
    os::{
        fd::{
            AsFd,
            AsRawFd, //
        },
        unix::fs::{
            FileExt,
            FileTypeExt, //
        },
    },
    sync::{
        mpsc::{
            self,
            Receiver,
            Sender, //
        },
        Arc,
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use nix::{
    fcntl::{
        tee,
        OFlag,
        SpliceFFlags, //
    },
    poll::{
        poll,
        PollFd,
        PollFlags,
        PollTimeout, //
    },
    sys::socket::{
        recv,
        MsgFlags, //
    },
    unistd,
};
use serde_bytes::ByteBuf;

use super::{
    terminal,
    Event,
    EventSender,
    Link, //
};
use crate::{
    protocol::{
        Request,
        StreamId,
        StreamKind,
        WindowSize,
        CHUNK, //
    },
    sys,
};

/// How often a job in the background looks whether it has got the terminal. No signal tells it.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Streams {
    inputs: HashMap<StreamId, Sender<usize>>,
    outputs: HashMap<StreamId, Sender<ByteBuf>>,
    screen: Option<Arc<File>>,
    /// How many calls of `consume` have yet to take effect.
    unsettled: usize,
}

impl Streams {
    pub fn start(
        kinds: &[StreamKind],
        files: &[Arc<File>],
        link: &Link,
        events: &EventSender,
    ) -> Self {
        let mut streams = Self::default();
        for (id, (kind, file)) in kinds.iter().zip(files).enumerate() {
            let relay = || Relay {
                id,
                file: file.clone(),
                link: link.clone(),
                events: events.clone(),
            };
            if kind.has_input() {
                let sender = relay().spawn("cannot read the command's input", Relay::input);
                streams.inputs.insert(id, sender);
            }
            if kind.has_output() {
                let sender = relay().spawn("cannot write the command's output", Relay::output);
                streams.outputs.insert(id, sender);
            }
            if matches!(kind, StreamKind::Screen(_) | StreamKind::Terminal(..)) {
                streams.screen.get_or_insert(file.clone());
            }
        }
        streams
    }

    pub fn write(&self, stream: StreamId, data: ByteBuf) {
        // A thread that has failed has sent an event.
        let _ = self.outputs[&stream].send(data);
    }

    /// Takes `count` bytes out of the caller's file. [`Event::InputSettled`] follows.
    pub fn consume(&mut self, stream: StreamId, count: usize) {
        self.unsettled += usize::from(self.inputs[&stream].send(count).is_ok());
    }

    pub fn note_settled(&mut self) {
        self.unsettled -= 1;
    }

    pub fn are_settled(&self) -> bool {
        self.unsettled == 0
    }

    pub fn window_size(&self) -> Option<WindowSize> {
        self.screen.as_ref().map(sys::window_size)
    }
}

struct Relay {
    id: StreamId,
    file: Arc<File>,
    link: Link,
    events: EventSender,
}

impl Relay {
    fn spawn<T: Send + 'static>(
        self,
        failure: &'static str,
        work: fn(&Self, Receiver<T>) -> io::Result<()>,
    ) -> Sender<T> {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            if let Err(error) = work(&self, receiver).context(failure) {
                self.events.send(Event::Failure(error));
            }
        });
        sender
    }

    fn output(&self, chunks: Receiver<ByteBuf>) -> io::Result<()> {
        for chunk in chunks {
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                match self.when_ready(PollFlags::POLLOUT, |mut file| file.write(rest)) {
                    Ok(count) => rest = &rest[count..],
                    Err(error) if self.has_hung_up(&error) => {
                        self.link.send(Request::Broken(self.id));
                        return Ok(());
                    }
                    Err(error) => return Err(error),
                }
            }
            self.link.send(Request::Written(self.id));
        }
        Ok(())
    }

    fn input(&self, consumed: Receiver<usize>) -> io::Result<()> {
        let source = Source::of(&self.file)?;
        let mut buffer = vec![0; CHUNK];
        loop {
            let peek = |file: &File| source.peek(file, &mut buffer);
            let count = match self.when_ready(PollFlags::POLLIN, peek) {
                Ok(count) => count,
                // `nohup` leaves an input that is open only for writing.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EBADF | libc::EISDIR)) => 0,
                Err(error) if self.has_hung_up(&error) => 0,
                Err(error) => return Err(error),
            };
            let data = ByteBuf::from(&buffer[..count]);
            self.link.send(Request::Input(self.id, data));
            let Some(taken) = (count > 0).then(|| consumed.recv().ok()).flatten() else {
                return Ok(());
            };
            if !matches!(source, Source::Device) {
                // This is short only if another process reads the same file.
                let mut part = (&*self.file).take(taken as u64);
                if let Err(error) = io::copy(&mut part, &mut io::sink()) {
                    if error.kind() != io::ErrorKind::WouldBlock {
                        return Err(error);
                    }
                }
            }
            self.events.send(Event::InputSettled);
            if taken < count {
                return Ok(());
            }
        }
    }

    /// Repeats `operation` while the file, which the caller may have made non-blocking, is busy.
    fn when_ready(
        &self,
        ready: PollFlags,
        mut operation: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match operation(&self.file) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let file = PollFd::new(self.file.as_fd(), ready);
                    poll(&mut [file], PollTimeout::NONE)?;
                }
                Err(_) if ready == PollFlags::POLLIN && terminal::is_in_background(&self.file) => {
                    thread::sleep(FOREGROUND_CHECK)
                }
                result => return result,
            }
        }
    }

    /// Returns whether `error` only means that the other end of the file has gone.
    fn has_hung_up(&self, error: &io::Error) -> bool {
        match error.raw_os_error() {
            Some(libc::EPIPE | libc::ECONNRESET) => true,
            // This is how a terminal says so.
            Some(libc::EIO) => {
                let metadata = self.file.metadata();
                metadata.is_ok_and(|m| m.file_type().is_char_device())
            }
            _ => false,
        }
    }
}

/// The ways to see input without taking it.
enum Source {
    File,
    /// With a second pipe to copy into.
    Pipe(File, File),
    Socket,
    /// There is no way: this is read ahead of the command.
    Device,
}

impl Source {
    fn of(mut file: &File) -> io::Result<Self> {
        let kind = file.metadata()?.file_type();
        Ok(if kind.is_fifo() {
            let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC)?;
            Self::Pipe(reader.into(), writer.into())
        } else if kind.is_socket() {
            Self::Socket
        } else if kind.is_file() && file.stream_position().is_ok() {
            Self::File
        } else {
            Self::Device
        })
    }

    fn peek(&self, mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File => file.read_at(buffer, file.stream_position()?),
            Self::Pipe(reader, writer) => {
                let count = tee(file, writer, buffer.len(), SpliceFFlags::empty())?;
                let mut reader: &File = reader;
                reader.read_exact(&mut buffer[..count])?;
                Ok(count)
            }
            Self::Socket => Ok(recv(file.as_raw_fd(), buffer, MsgFlags::MSG_PEEK)?),
            Self::Device => file.read(buffer),
        }
    }
}
