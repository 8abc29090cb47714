// SPDX-License-Identifier: GPL-2.0

//! One run of a command on this node.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::mpsc::{
        self,
        Receiver,
        Sender, //
    },
    thread,
    time::{
        Duration,
        Instant, //
    },
};

use nix::{
    errno::Errno,
    unistd::Pid, //
};

use super::streams::Streams;
use crate::{
    protocol::{
        Command,
        Message,
        Outbox,
        Reply,
        Request,
        SessionId,
        CANNOT_RUN,
        FAILED,
        NOT_FOUND, //
    },
    sys::{
        self,
        SpawnError, //
    },
};

/// What the thread of a session waits for.
pub enum Event {
    Request(Request),
    /// The command has stopped or ended, with this wait status.
    Status(i32),
    /// One of its output streams has ended.
    OutputEnded,
}

/// The way back to a session's client.
#[derive(Clone)]
pub struct Client(SessionId, Outbox);

impl Client {
    pub fn send(&self, reply: Reply) {
        self.1.send(Message::Reply(self.0, reply));
    }
}

pub struct Session(Sender<Event>);

impl Session {
    pub fn start(id: SessionId, command: Command, outbox: Outbox) -> Self {
        let (sender, events) = mpsc::channel();
        let session = Self(sender.clone());
        thread::spawn(move || {
            let client = Client(id, outbox);
            client.send(match spawn(&command, &client, sender) {
                Ok((child, streams)) => {
                    supervise(child, streams, command.linger, &events, &client);
                    Reply::Finished
                }
                Err(error) => refusal(&command, error),
            })
        });
        session
    }

    pub fn handle(&self, request: Request) {
        // Requests may cross the session's end.
        let _ = self.0.send(Event::Request(request));
    }
}

fn spawn(
    command: &Command,
    client: &Client,
    events: Sender<Event>,
) -> Result<(Pid, Streams), SpawnError> {
    let (streams, files) = Streams::open(command, client, &events)?;
    let child = sys::spawn(command, &files)?;
    thread::spawn(move || {
        while let Ok(status) = sys::wait(child) {
            if events.send(Event::Status(status)).is_err() || !libc::WIFSTOPPED(status) {
                break;
            }
        }
    });
    Ok((child, streams))
}

fn refusal(command: &Command, error: SpawnError) -> Reply {
    let name = command.arguments.first().map(|name| name.to_string_lossy());
    let (name, folder) = (name.unwrap_or_default(), command.folder.to_string_lossy());
    let (status, what, errno) = match error {
        SpawnError::Prepare(errno) => (FAILED, format!("prepare for {name:?}"), errno),
        SpawnError::Folder(errno) => (FAILED, format!("enter the folder {folder:?}"), errno),
        SpawnError::Execute(errno @ Errno::ENOENT) => (NOT_FOUND, format!("run {name:?}"), errno),
        SpawnError::Execute(errno) => (CANNOT_RUN, format!("run {name:?}"), errno),
    };
    Reply::NotStarted(status, format!("cannot {what}: {}", errno.desc()))
}

/// Returns once the command has ended, and the client has written all its output.
fn supervise(
    child: Pid,
    mut streams: Streams,
    linger: Option<Duration>,
    events: &Receiver<Event>,
    client: &Client,
) {
    let (mut running, mut deadline) = (true, None::<Instant>);
    let group = Pid::from_raw(-child.as_raw());
    while running || streams.open_outputs > 0 {
        let event = match deadline {
            Some(at) => events
                .recv_timeout(at.saturating_duration_since(Instant::now()))
                .ok(),
            None => events.recv().ok(),
        };
        match event {
            None => {
                deadline = None;
                streams.end();
            }
            Some(Event::OutputEnded) => streams.open_outputs -= 1,
            Some(Event::Status(status)) if libc::WIFSTOPPED(status) => client.send(Reply::Stopped),
            Some(Event::Status(wait_status)) => {
                running = false;
                deadline = linger.map(|linger| Instant::now() + linger);
                let failed = !ExitStatus::from_raw(wait_status).success();
                client.send(Reply::Ended {
                    wait_status,
                    out_of_memory: failed && has_killed_for_memory(),
                });
            }
            Some(Event::Request(Request::Signal(signal))) if running => {
                sys::send_signal(if signal.to_group { group } else { child }, signal.number)
            }
            Some(Event::Request(Request::HangUp)) => {
                if running {
                    sys::send_signal(group, libc::SIGHUP);
                    sys::send_signal(group, libc::SIGCONT);
                }
                streams.hang_up();
            }
            Some(Event::Request(request)) => streams.handle(request),
        }
    }
    streams.finish();
}

fn has_killed_for_memory() -> bool {
    let counters = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let mut counts = counters
        .lines()
        .filter_map(|line| line.strip_prefix("oom_kill "));
    counts.any(|count| count != "0")
}
