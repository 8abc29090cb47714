// SPDX-License-Identifier: GPL-2.0

//! `rsh`: runs a shell command on a node of the cluster, the way that `mpirun` expects of `ssh`.

use std::{
    ffi::{
        OsStr,
        OsString, //
    },
    fs,
    io::BufReader,
    os::unix::net::UnixStream,
    thread, //
};

use anyhow::{
    anyhow,
    Context,
    Result, //
};

use crate::{
    client::{
        self,
        Caller,
        Ending,
        Event,
        Events,
        Link, //
    },
    protocol::{
        Message,
        Outbox, //
    },
    topology::{
        NodeId,
        RUN_FOLDER,
        SOCKET, //
    },
};

/// Run a shell command on a node, with this folder, environment and user.
#[derive(clap::Parser)]
#[command(name = "rsh")]
struct Options {
    /// Ignored; launchers pass it to ssh
    #[arg(short = 'x')]
    _no_x11: bool,
    /// A node's name or address, and then words that are joined with spaces and given to sh
    #[arg(
        required = true,
        trailing_var_arg = true,
        value_name = "NODE> <COMMAND"
    )]
    words: Vec<OsString>,
}

pub fn main() -> ! {
    client::run_program(run)
}

fn run() -> Result<Ending> {
    let mut words = client::parse_arguments::<Options>()?.words;
    let node = find_node(&words.remove(0))?;
    if !words.is_empty() {
        words = vec!["/bin/sh".into(), "-c".into(), words.join(OsStr::new(" "))];
    }
    let caller = Caller::new(words)?;
    let events = Events::new(&caller)?;
    let socket = UnixStream::connect(SOCKET).context(SOCKET)?;
    let outbox = Outbox::new(socket.try_clone()?);
    let sender = events.sender.clone();
    thread::spawn(move || {
        let mut socket = BufReader::new(socket);
        while let Ok(Message::Reply(_, reply)) = Message::read(&mut socket) {
            sender.send(Event::Reply(reply));
        }
        sender.send(Event::Failure(anyhow!("lost the connection to {node}")));
    });
    client::run(caller, &Link { outbox, node }, &events, None)
}

fn find_node(name: &OsStr) -> Result<NodeId> {
    let list = format!("{RUN_FOLDER}/hosts");
    let count = fs::read_to_string(&list).context(list)?.lines().count();
    let name = match name.eq_ignore_ascii_case("localhost") {
        true => nix::unistd::gethostname()?,
        false => name.into(),
    };
    let has_name = |node: &NodeId| {
        let addresses = [node.ipv4().to_string(), node.ipv6().to_string()];
        let mut names = [node.to_string(), node.ipv6_name()]
            .into_iter()
            .chain(addresses);
        names.any(|each| name.eq_ignore_ascii_case(each))
    };
    NodeId::all(count.try_into()?)
        .find(has_name)
        .with_context(|| format!("{name:?} is not a node of this cluster of {count}"))
}
