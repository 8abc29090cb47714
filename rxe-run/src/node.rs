// SPDX-License-Identifier: GPL-2.0

//! What runs in each node: it sets the node up, and then starts commands.

mod device;
mod mounts;
mod netlink;
mod network;
mod server;
mod session;
mod streams;

use std::{
    fs::{
        self,
        File, //
    },
    io::BufReader,
    os::unix::{
        fs::OpenOptionsExt,
        process::CommandExt, //
    },
    process::Command,
    thread,
};

use anyhow::{
    bail,
    Context,
    Result, //
};
use nix::{
    kmod::{
        finit_module,
        ModuleInitFlags, //
    },
    sys::{
        resource::{
            setrlimit,
            Resource, //
        },
        termios::{
            cfmakeraw,
            tcgetattr,
            tcsetattr,
            SetArg, //
        },
        utsname::uname,
        wait::wait,
    },
    unistd::{
        self,
        Pid, //
    },
};

use self::device::Explainer;
use crate::protocol::{
    Message,
    Outbox, //
};

/// The name under which `init` runs [`main`].
pub const SERVER_NAME: &str = "rxe-run-server";
/// Each comes after those that it needs.
const NVME_MODULES: &[&str] = &["nvme-core", "nvme-fabrics", "nvme-rdma", "nvmet-rdma"];
/// The most descriptors that any host lets a process have.
const MAX_DESCRIPTORS: u64 = 0x7fff_ffc0;

/// The work of process 1: starts the server, and reaps orphans for as long as that runs.
///
/// It is not the server itself, because Ctrl-Z does not stop the children of process 1.
pub fn reap() -> ! {
    unistd::setsid().expect("process 1 leads no group");
    let server = Command::new("/init").arg0(SERVER_NAME).spawn();
    let server = Pid::from_raw(server.expect("the initramfs has /init").id() as i32);
    while wait().ok().and_then(|status| status.pid()) != Some(server) {}
    // The kernel panics, and rxe-run reports that.
    std::process::exit(1)
}

pub fn main() -> ! {
    let line = open_line().expect("the kernel has a line to rxe-run");
    let outbox = Outbox::new(line.try_clone().expect("descriptors are free"));
    if let Err(error) = run(BufReader::new(line), &outbox) {
        outbox.send(Message::Failed(format!("{error:#}")));
    }
    loop {
        thread::park();
    }
}

fn open_line() -> Result<File> {
    mounts::mount_kernel_file_systems()?;
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    let line = options.open("/dev/tty1")?;
    let mut modes = tcgetattr(&line)?;
    cfmakeraw(&mut modes);
    tcsetattr(&line, SetArg::TCSANOW, &modes)?;
    Ok(line)
}

fn run(mut line: BufReader<File>, outbox: &Outbox) -> Result<()> {
    outbox.send(Message::Hello);
    let Message::Configure(config) = Message::read(&mut line)? else {
        bail!("rxe-run and its initramfs are of different versions");
    };
    set("/proc/self/oom_score_adj", "-1000")?;
    set("/proc/sys/fs/nr_open", &MAX_DESCRIPTORS.to_string())?;
    setrlimit(Resource::RLIMIT_NOFILE, MAX_DESCRIPTORS, MAX_DESCRIPTORS)?;
    unistd::sethostname(config.id.to_string())?;

    let modules = format!("/lib/modules/{}", uname()?.release().to_string_lossy());
    let more = if config.modules { NVME_MODULES } else { &[] };
    for name in ["rdma_rxe"].iter().chain(more) {
        let module = File::open(format!("{modules}/{name}.ko"))?;
        finit_module(module, c"", ModuleInitFlags::empty())
            .with_context(|| format!("cannot load {name}"))?;
    }
    network::set_up(&config).context("cannot set up the network")?;
    device::inject(config.faults.as_deref())?;
    let explainer = config
        .explain
        .then(|| Explainer::start(outbox))
        .transpose()?;
    let host_files = mounts::enter_host_files(&config, modules.as_ref())?;
    // RDMA programs poll, so on one CPU a round trip between two of them takes two time slices.
    // This ends each by a timer, and not at the next tick of 10 ms.
    set("/sys/kernel/debug/sched/features", "HRTICK")?;
    server::serve(config.id, line, outbox, &host_files)?;
    if let Some(explainer) = explainer {
        explainer.send_new();
    }
    outbox.send(Message::Done);
    Ok(())
}

/// Writes a setting in /proc or /sys.
fn set(path: &str, value: &str) -> Result<()> {
    fs::write(path, value).with_context(|| format!("cannot write {path}"))
}
