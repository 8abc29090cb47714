// SPDX-License-Identifier: GPL-2.0

//! Hands the messages from rxe-run to this node's sessions, and to the `rsh` programs in it.

use std::{
    collections::HashMap,
    fs::{
        self,
        File, //
    },
    io::BufReader,
    os::unix::{
        fs::PermissionsExt,
        net::{
            UnixListener,
            UnixStream, //
        },
    },
    sync::{
        Arc,
        Mutex,
        MutexGuard, //
    },
    thread,
};

use anyhow::{
    Context,
    Result, //
};
use nix::unistd::{
    syncfs,
    Pid, //
};

use super::session::Session;
use crate::{
    protocol::{
        Message,
        Outbox,
        Request,
        SessionId, //
    },
    sys,
    topology::{
        NodeId,
        SOCKET, //
    },
};

/// The ways to the `rsh` programs that run on this node.
#[derive(Clone, Default)]
struct Clients(Arc<Mutex<HashMap<SessionId, Outbox>>>);

impl Clients {
    fn lock(&self) -> MutexGuard<'_, HashMap<SessionId, Outbox>> {
        self.0.lock().expect("a panic ends the program")
    }
}

/// Serves until rxe-run shuts the node down, and then ends its processes and writes their files.
pub fn serve(
    id: NodeId,
    mut line: BufReader<File>,
    outbox: &Outbox,
    host_files: &[File],
) -> Result<()> {
    let clients = Clients::default();
    listen(id, &clients, outbox)?;
    outbox.send(Message::Done);
    let mut sessions: HashMap<SessionId, Session> = HashMap::new();
    loop {
        match Message::read(&mut line)? {
            Message::Request(_, session, Request::Start(command)) => {
                sessions.insert(session, Session::start(session, *command, outbox.clone()));
            }
            Message::Request(_, session, Request::HangUp) => {
                if let Some(session) = sessions.remove(&session) {
                    session.handle(Request::HangUp);
                }
            }
            Message::Request(_, session, request) => {
                if let Some(session) = sessions.get(&session) {
                    session.handle(request);
                }
            }
            reply @ Message::Reply(session, _) => {
                if let Some(client) = clients.lock().get(&session) {
                    client.send(reply);
                }
            }
            Message::ShutDown => break,
            _ => {}
        }
    }
    sys::send_signal(Pid::from_raw(-1), libc::SIGKILL);
    // `write` goes straight to the host, but what is written to a mapped file does not.
    for file in host_files {
        syncfs(file).context("cannot write mapped files back")?;
    }
    Ok(())
}

fn listen(id: NodeId, clients: &Clients, outbox: &Outbox) -> Result<()> {
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, PermissionsExt::from_mode(0o666))?;
    let (clients, outbox) = (clients.clone(), outbox.clone());
    thread::spawn(move || {
        for (number, socket) in (0..).zip(listener.incoming().flatten()) {
            let (clients, outbox) = (clients.clone(), outbox.clone());
            let session = SessionId::Rsh(id, number);
            thread::spawn(move || relay_client(session, socket, &clients, &outbox));
        }
    });
    Ok(())
}

/// Passes on the requests of one `rsh`, for as long as it runs.
fn relay_client(session: SessionId, socket: UnixStream, clients: &Clients, outbox: &Outbox) {
    let Ok(writer) = socket.try_clone() else {
        return;
    };
    clients.lock().insert(session, Outbox::new(writer));
    let (mut socket, mut server) = (BufReader::new(socket), None);
    while let Ok(Message::Request(node, _, request)) = Message::read(&mut socket) {
        server = Some(node);
        outbox.send(Message::Request(node, session, request));
    }
    clients.lock().remove(&session);
    if let Some(node) = server {
        outbox.send(Message::Request(node, session, Request::HangUp));
    }
}
