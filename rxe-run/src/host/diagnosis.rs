// SPDX-License-Identifier: GPL-2.0

//! Says why a node's kernel has ended.

use nix::sys::{
    signal::Signal,
    wait::WaitStatus, //
};

/// Text in the kernel's last messages, and what it means to the user. The first match counts.
const CAUSES: [(&str, &str); 8] = [
    (
        "SMP is not supported with PTRACE",
        "more than one CPU needs seccomp filters: allow seccomp(2), or leave out --cpus",
    ),
    ("ptrace", NO_INTERCEPTION),
    ("noexec", NO_MEMFD),
    ("for stub binary", NO_MEMFD),
    ("stub_exe", NO_MEMFD),
    (
        "setup_physmem - mapping",
        "the host does not give it its memory: lower --memory, or raise ulimit -v",
    ),
    ("Out of memory", NO_MEMORY),
    ("deadlocked on memory", NO_MEMORY),
];
const NO_INTERCEPTION: &str = "this host allows neither seccomp filters nor ptrace: allow \
    seccomp(2) and close_range(2), which came with Linux 5.9, or else ptrace(2)";
const NO_MEMFD: &str = "this host does not let it run code from memory: allow memfd_create(2), \
    and set vm.memfd_noexec below 2";
const NO_MEMORY: &str = "it has run out of memory: raise --memory";

/// `messages` are the last lines that the kernel printed.
pub fn cause_of_end(messages: &[String], status: Option<WaitStatus>) -> String {
    let panic = messages.iter().find(|line| line.contains("Kernel panic"));
    match status {
        Some(WaitStatus::Signaled(_, Signal::SIGKILL, _)) if panic.is_none() => {
            return "it was killed; if the host is out of memory, lower --memory".into()
        }
        Some(WaitStatus::Signaled(_, Signal::SIGXFSZ, _)) => {
            return "its memory counts as a file, and exceeds the limit: raise ulimit -f".into()
        }
        _ => {}
    }
    // After a panic, only the panic's own line tells the cause.
    let evidence = panic.map_or(messages, std::slice::from_ref);
    let printed = |text: &str| evidence.iter().any(|line| line.contains(text));
    if let Some((_, cause)) = CAUSES.iter().find(|(text, _)| printed(text)) {
        return (*cause).into();
    }
    let last = evidence.last().map_or("", String::as_str);
    let signal = match status {
        Some(WaitStatus::Signaled(_, signal, _)) if panic.is_none() => format!("{signal}; "),
        _ => String::new(),
    };
    format!("{signal}its last message was {last:?}; --kernel-log FILE keeps them all")
}
