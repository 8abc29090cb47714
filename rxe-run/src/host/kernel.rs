// SPDX-License-Identifier: GPL-2.0

//! The User-Mode Linux process of one node.

use std::{
    collections::VecDeque,
    env,
    fs::File,
    io::{
        BufRead,
        BufReader,
        Write, //
    },
    os::{
        fd::{
            AsFd,
            AsRawFd, //
        },
        unix::net::UnixDatagram,
    },
    process::{
        Command,
        Stdio, //
    },
    sync::Arc,
    thread::{
        self,
        JoinHandle, //
    },
};

use anyhow::{
    Context,
    Result, //
};
use nix::{
    fcntl::OFlag,
    sched::CpuSet,
    sys::wait::{
        waitid,
        Id,
        WaitPidFlag, //
    },
    unistd::{
        pipe2,
        Pid, //
    },
};

use super::{
    diagnosis,
    options::Options, //
};
use crate::{
    sys,
    topology::NodeId, //
};

/// Enough lines for a panic with its call trace and a report on memory.
const KEPT_MESSAGES: usize = 200;

pub struct Kernel {
    /// Also the ID of the process group that holds the node's processes.
    pub pid: Pid,
    /// The two ways of a serial line, over which the node's init talks.
    pub to_init: File,
    pub from_init: File,
    pub console: Console,
}

impl Kernel {
    /// `wire` becomes the node's network interface.
    pub fn start(
        id: NodeId,
        options: &Options,
        cpus: CpuSet,
        wire: UnixDatagram,
        log: Option<Arc<File>>,
    ) -> Result<Self> {
        let program = env::current_exe().context("cannot find rxe-run's own file")?;
        let prefix = program.ancestors().nth(2).unwrap_or(&program);
        let folder = prefix.join("lib/rxe-run");
        let (linux, initramfs) = (folder.join("linux"), folder.join("initramfs.cpio"));
        let initramfs = File::open(&initramfs).with_context(|| {
            format!("keep the folders bin and lib together: cannot open {initramfs:?}")
        })?;
        let (input, to_init) = pipe2(OFlag::O_CLOEXEC)?;
        let (from_init, output) = pipe2(OFlag::O_CLOEXEC)?;
        let (messages, console) = pipe2(OFlag::O_CLOEXEC)?;

        let mac = id.mac().map(|byte| format!("{byte:02x}")).join(":");
        let (wire_number, mtu) = (wire.as_raw_fd(), options.mtu);
        let mut command = Command::new(&linux);
        // It finds the top of its stack by its environment, which so must not be empty.
        command.env_clear().env("LC_ALL", "C");
        command.current_dir("/").stdin(Stdio::null());
        command.stdout(console.try_clone()?).stderr(console);
        command.args([
            format!("mem={}", options.memory),
            format!("ncpus={}", options.cpus),
            // A path could hold spaces, which would end the option.
            format!("initrd=/proc/self/fd/{}", initramfs.as_raw_fd()),
            format!("con1=fd:{},fd:{}", input.as_raw_fd(), output.as_raw_fd()),
            format!("vec0:transport=fd,fd={wire_number},mac={mac},mtu={mtu}"),
        ]);
        // No folder can be made in /proc, and so it leaves none behind for its process ID.
        command.args(["con0=null,fd:1", "seccomp=auto", "uml_dir=/proc/"]);
        // Measuring the delay loop takes a tenth of a second, and there is no hardware to wait for.
        command.arg("lpj=10000000");
        command.args(["bonding.max_bonds=0", "dummy.numdummies=0"]);
        command.arg(if log.is_some() { "debug" } else { "quiet" });
        let inherited: [&dyn AsFd; 4] = [&initramfs, &input, &output, &wire];
        let child = sys::spawn_kernel(command, &inherited, cpus)
            .with_context(|| format!("cannot start {linux:?}"))?;

        let pid = Pid::from_raw(child.id().try_into()?);
        let prefix = match options.nodes {
            1 => String::new(),
            _ => format!("{id}: "),
        };
        let reader = thread::spawn(move || read_console(messages.into(), log, &prefix));
        Ok(Self {
            pid,
            to_init: to_init.into(),
            from_init: from_init.into(),
            console: Console { pid, reader },
        })
    }
}

pub struct Console {
    pid: Pid,
    reader: JoinHandle<Vec<String>>,
}

impl Console {
    /// Waits for the kernel to end, and says why it has.
    pub fn cause_of_end(self) -> String {
        let status = waitid(
            Id::Pid(self.pid),
            WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT,
        );
        diagnosis::cause_of_end(&self.reader.join().unwrap_or_default(), status.ok())
    }
}

/// Copies the kernel's messages to `log` until it ends, and returns the last of them.
fn read_console(console: File, log: Option<Arc<File>>, prefix: &str) -> Vec<String> {
    let mut last = VecDeque::new();
    for line in BufReader::new(console).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).trim_end().to_owned();
        if let Some(mut log) = log.as_deref() {
            // The command matters more than the log.
            let _ = log.write_all(format!("{prefix}{line}\n").as_bytes());
        }
        if last.len() == KEPT_MESSAGES {
            last.pop_front();
        }
        if !line.is_empty() {
            last.push_back(line);
        }
    }
    last.into()
}
