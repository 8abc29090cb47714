// SPDX-License-Identifier: GPL-2.0

//! Stands in for a command that runs on a node: relays its streams and signals, and ends as it does.

mod caller;
mod ending;
mod signals;
mod streams;
mod terminal;

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::mpsc::{
        self,
        Receiver,
        Sender, //
    },
    time::{
        Duration,
        Instant, //
    },
};

use anyhow::Result;
pub use caller::Caller;
pub use ending::{
    complain,
    parse_arguments,
    run_program,
    Ending, //
};
use streams::Streams;
use terminal::RawMode;

use crate::{
    protocol::{
        Message,
        Outbox,
        Reply,
        Request,
        SessionId,
        Signal,
        SignalSet, //
    },
    sys,
    topology::NodeId,
};

/// How long a command that is being ended has for its last words. Whoever ends it is waiting, and
/// its output may be stuck for good.
pub const GRACE: Duration = Duration::from_secs(2);

/// What the other threads tell the main one, which itself never waits for a file.
pub enum Event {
    Reply(Reply),
    Signal(Signal),
    /// What a [`Reply::Consumed`] has named is now gone from the caller's file.
    InputSettled,
    /// A node has sent [`Message::Done`].
    NodeDone,
    Failure(anyhow::Error),
}

#[derive(Clone)]
pub struct EventSender(Sender<Event>);

impl EventSender {
    pub fn send(&self, event: Event) {
        // The receiver goes only when the program ends.
        let _ = self.0.send(event);
    }
}

pub struct Events {
    pub sender: EventSender,
    receiver: Receiver<Event>,
    /// The signals that the caller has ignored or blocked.
    ignored_signals: SignalSet,
}

impl Events {
    /// From now on, signals arrive as events. No other thread may have been started yet.
    pub fn new(caller: &Caller) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let sender = EventSender(sender);
        signals::watch(sender.clone())?;
        let command = &caller.command;
        Ok(Self {
            sender,
            receiver,
            ignored_signals: SignalSet(command.ignored_signals.0 | command.blocked_signals.0),
        })
    }

    /// Returns the next event, or `None` at `deadline`.
    pub fn next(&self, deadline: Option<Instant>) -> Option<Event> {
        let Some(deadline) = deadline else {
            return self.receiver.recv().ok();
        };
        let left = deadline.checked_duration_since(Instant::now())?;
        self.receiver.recv_timeout(left).ok()
    }

    /// Handles a signal while there is no command to pass it to. Returns an ending if it is fatal.
    pub fn act_on(&self, signal: Signal) -> Option<Ending> {
        match signal.number {
            number if self.ignored_signals.contains(number) => None,
            libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH => None,
            number if signals::stops(number) => {
                sys::take_default_action(number);
                None
            }
            number => Some(Ending::Killed(number)),
        }
    }
}

/// The way to the node that runs the command.
#[derive(Clone)]
pub struct Link {
    pub outbox: Outbox,
    pub node: NodeId,
}

impl Link {
    fn send(&self, request: Request) {
        // For rsh, its node puts in the session.
        self.outbox
            .send(Message::Request(self.node, SessionId::Main, request));
    }

    fn signal_group(&self, number: i32) {
        self.send(Request::Signal(Signal {
            number,
            to_group: true,
        }));
    }
}

/// Runs the caller's command to its end, or for `timeout`.
pub fn run(
    caller: Caller,
    link: &Link,
    events: &Events,
    timeout: Option<Duration>,
) -> Result<Ending> {
    let Caller { command, files } = caller;
    let kinds: Vec<_> = command.streams.iter().map(|s| s.kind.clone()).collect();
    link.send(Request::Start(Box::new(command)));
    let mut session = Session {
        link,
        events,
        raw_mode: RawMode::enter(&kinds, &files)?,
        streams: Streams::start(&kinds, &files, link, &events.sender),
        deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        ending: None,
        forwarded: Vec::new(),
        stop_signal: None,
        finished: false,
    };
    while !(session.finished && session.streams.are_settled()) {
        match events.next(session.deadline) {
            Some(Event::Reply(reply)) => session.handle_reply(reply),
            Some(Event::Signal(signal)) => {
                if let Some(ending) = session.handle_signal(signal) {
                    return Ok(ending);
                }
            }
            Some(Event::InputSettled) => session.streams.note_settled(),
            Some(Event::NodeDone) => {}
            Some(Event::Failure(error)) => return Err(error),
            None if session.is_being_ended() => break,
            None => session.time_out(timeout.unwrap_or_default()),
        }
    }
    Ok(session.ending.expect("the command has ended or timed out"))
}

struct Session<'a> {
    link: &'a Link,
    events: &'a Events,
    raw_mode: Option<RawMode>,
    streams: Streams,
    deadline: Option<Instant>,
    ending: Option<Ending>,
    /// The numbers of the signals that were passed on.
    forwarded: Vec<i32>,
    /// A stop signal that was passed on. If the command stops, so do we, for the shell to see.
    stop_signal: Option<i32>,
    finished: bool,
}

impl Session<'_> {
    fn handle_reply(&mut self, reply: Reply) {
        match reply {
            Reply::NotStarted(status, why) => {
                (self.ending, self.finished) = (Some(Ending::Failed(status, why)), true)
            }
            Reply::Consumed(stream, count) => self.streams.consume(stream, count),
            Reply::Output(stream, data) => self.streams.write(stream, data),
            Reply::Stopped => self.stop(),
            Reply::Ended { .. } if self.ending.is_some() => {}
            Reply::Ended {
                wait_status,
                out_of_memory,
            } => {
                self.ending = Some(Ending::of(ExitStatus::from_raw(wait_status), out_of_memory));
                if self.is_being_ended() {
                    self.deadline = Some(Instant::now() + GRACE);
                }
            }
            Reply::Finished => self.finished = true,
        }
    }

    /// Returns an ending if the signal ends this process at once.
    fn handle_signal(&mut self, signal: Signal) -> Option<Ending> {
        let number = signal.number;
        if number == libc::SIGWINCH {
            if let Some(size) = self.streams.window_size() {
                self.link.send(Request::Resize(size));
            }
            if self.raw_mode.is_some() {
                // The command's own terminal sends it one.
                return None;
            }
        }
        if self.ending.is_some() {
            return self.events.act_on(signal);
        }
        if signals::stops(number) {
            self.stop_signal = Some(number);
        } else if number == libc::SIGCONT {
            self.stop_signal = None;
            // A shell resets the terminal when its job stops.
            self.raw_mode.iter().for_each(RawMode::renew);
        }
        if !self.forwarded.contains(&number) {
            self.forwarded.push(number);
        }
        self.link.send(Request::Signal(signal));
        None
    }

    fn stop(&mut self) {
        if let Some(number) = self.stop_signal.take() {
            sys::take_default_action(number);
            // In an orphaned process group we have not stopped, and nobody will send this.
            self.link.signal_group(libc::SIGCONT);
        }
    }

    fn time_out(&mut self, timeout: Duration) {
        self.link.signal_group(libc::SIGTERM);
        self.link.signal_group(libc::SIGCONT);
        self.ending = Some(Ending::TimedOut(timeout));
        self.deadline = Some(Instant::now() + GRACE);
    }

    /// Returns whether the command ends because of the time-out or of a signal to us.
    fn is_being_ended(&self) -> bool {
        match self.ending {
            Some(Ending::TimedOut(_)) => true,
            Some(Ending::Killed(number)) => self.forwarded.contains(&number),
            _ => false,
        }
    }
}
