// SPDX-License-Identifier: GPL-2.0

//! The life of the nodes, and the routing of messages between them.

use std::{
    env,
    fs::File,
    io::BufReader,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{
        Duration,
        Instant, //
    },
};

use anyhow::{
    anyhow,
    Context,
    Result, //
};
use nix::{
    sched::{
        sched_getaffinity,
        sched_getcpu,
        CpuSet, //
    },
    sys::{
        prctl,
        signal::{
            killpg,
            Signal, //
        },
        wait::{
            waitpid,
            WaitPidFlag,
            WaitStatus, //
        },
    },
    unistd::Pid,
};
use rxedv::{
    Fault,
    Faults, //
};

use super::{
    kernel::{
        Console,
        Kernel, //
    },
    options::Options,
    switch, //
};
use crate::{
    client::{
        self,
        Event,
        EventSender,
        Link,
        GRACE, //
    },
    protocol::{
        Message,
        NodeConfig,
        Outbox,
        SessionId, //
    },
    sys,
    topology::NodeId,
};

/// The files that the options ask for.
pub struct Records {
    pcap: Option<File>,
    kernel_log: Option<File>,
}

impl Records {
    pub fn create(options: &Options) -> Result<Self> {
        let create = |option, path: &Option<PathBuf>| {
            let create = |path| {
                File::create(path).with_context(|| format!("{option}: cannot write {path:?}"))
            };
            path.as_ref().map(create).transpose()
        };
        Ok(Self {
            pcap: create("--pcap", &options.pcap)?,
            kernel_log: create("--kernel-log", &options.kernel_log)?,
        })
    }
}

/// Dropping it kills the nodes.
pub struct Cluster {
    kernels: Vec<Pid>,
    /// The ways to the nodes, in their order.
    outboxes: Vec<Outbox>,
}

impl Cluster {
    /// Each node sends [`Event::NodeDone`] when it is ready. They die with the calling thread.
    pub fn start(
        options: &Options,
        faults: Option<&Faults>,
        records: Records,
        events: &EventSender,
    ) -> Result<Self> {
        // The kernels' children then become ours, so that none is left for the host to reap.
        prctl::set_child_subreaper(true)?;
        sys::keep_zombies();
        let wires = switch::start(options, records.pcap, events)?;
        let log = records.kernel_log.map(Arc::new);
        let mut cluster = Self {
            kernels: Vec::new(),
            outboxes: Vec::new(),
        };
        let mut host_cpus = host_cpus()?;
        let mut started = Vec::new();
        for (id, wire) in NodeId::all(options.nodes).zip(wires) {
            let mut cpus = CpuSet::new();
            let mut chosen = host_cpus.by_ref().take(options.cpus.into());
            chosen.try_for_each(|cpu| cpus.set(cpu))?;
            let kernel = Kernel::start(id, options, cpus, wire, log.clone())?;
            cluster.kernels.push(kernel.pid);
            cluster.outboxes.push(Outbox::new(kernel.to_init));
            started.push((id, kernel.from_init, kernel.console));
        }
        let host_shm = env::current_dir()?.starts_with("/dev/shm");
        for (id, from_init, console) in started {
            let config = NodeConfig {
                id,
                nodes: options.nodes,
                hairpin: options.hairpin(),
                host_shm,
                modules: options.root,
                faults: faults.map(|faults| faults_for(id, faults)),
                explain: options.explain,
            };
            let (outboxes, events) = (cluster.outboxes.clone(), events.clone());
            thread::spawn(move || {
                let error = route(config, from_init, console, &outboxes, &events);
                events.send(Event::Failure(error));
            });
        }
        Ok(cluster)
    }

    /// Returns the way to the node that runs the command.
    pub fn link(&self) -> Link {
        Link {
            outbox: self.outboxes[0].clone(),
            node: NodeId::FIRST,
        }
    }

    /// Each node sends [`Event::NodeDone`] when it may be killed.
    pub fn shut_down(&self) {
        for outbox in &self.outboxes {
            outbox.send(Message::ShutDown);
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for &group in &self.kernels {
            let _ = killpg(group, Signal::SIGKILL);
        }
        // A kernel that is stuck in one of the host's file systems cannot die yet.
        let deadline = Instant::now() + GRACE;
        for group in &self.kernels {
            let members = Pid::from_raw(-group.as_raw());
            loop {
                match waitpid(members, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
                    Ok(WaitStatus::StillAlive) if Instant::now() < deadline => {
                        thread::sleep(Duration::from_millis(1))
                    }
                    Ok(WaitStatus::StillAlive) | Err(_) => break,
                    Ok(_) => {}
                }
            }
        }
    }
}

/// Writes `faults` out for a node. Each has its own seed, or all would lose the same packets.
fn faults_for(id: NodeId, faults: &Faults) -> String {
    let seed = faults.seed.wrapping_add(u64::from(id.0 - 1));
    let words = faults.faults.iter().map(Fault::to_string);
    format!("{} seed={seed}", words.collect::<Vec<_>>().join(" "))
}

/// Returns the CPUs that we may use, over and over.
///
/// A system call in a node is two switches between host processes, which cost several times less
/// on one CPU. The list starts with the CPU that the host has just found free for us, so that runs
/// at the same time tend to get different ones.
fn host_cpus() -> Result<impl Iterator<Item = usize>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let is_allowed = |&cpu: &usize| allowed.is_set(cpu) == Ok(true);
    let mut cpus: Vec<_> = (0..CpuSet::count()).filter(is_allowed).collect();
    let current = sched_getcpu()?;
    let first = cpus.iter().position(|&cpu| cpu == current);
    cpus.rotate_left(first.unwrap_or(0));
    Ok(cpus.into_iter().cycle())
}

/// Passes on what one node sends, until that node fails.
fn route(
    config: NodeConfig,
    from_init: File,
    console: Console,
    outboxes: &[Outbox],
    events: &EventSender,
) -> anyhow::Error {
    let send = |to: NodeId, message| {
        if let Some(outbox) = outboxes.get(usize::from(to.0).wrapping_sub(1)) {
            outbox.send(message);
        }
    };
    let (id, mut from_init) = (config.id, BufReader::new(from_init));
    while let Ok(message) = Message::read(&mut from_init) {
        match message {
            Message::Hello => send(id, Message::Configure(config.clone())),
            Message::Done => events.send(Event::NodeDone),
            Message::Failed(why) => return anyhow!("{id}: {why}"),
            Message::Explanation(line) if config.nodes == 1 => client::complain(&line),
            Message::Explanation(line) => client::complain(&format!("{id}: {line}")),
            Message::Reply(SessionId::Main, reply) => events.send(Event::Reply(reply)),
            Message::Reply(SessionId::Rsh(to, _), _) | Message::Request(to, ..) => {
                send(to, message)
            }
            Message::Configure(_) | Message::ShutDown => {}
        }
    }
    anyhow!("the kernel of {id} has ended: {}", console.cause_of_end())
}
