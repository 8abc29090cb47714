// SPDX-License-Identifier: GPL-2.0

//! Starts a command exactly as described.
//!
//! `std::process::Command` sorts the environment, and places no descriptor above standard error.

use std::{
    ffi::CString,
    fs::File,
    io::Read,
    os::fd::{
        AsFd,
        AsRawFd,
        BorrowedFd,
        FromRawFd,
        OwnedFd,
        RawFd, //
    },
    ptr,
};

use nix::{
    errno::Errno,
    fcntl::{
        fcntl,
        open,
        FcntlArg,
        OFlag, //
    },
    sys::{
        signal::SigSet,
        stat::Mode, //
    },
    unistd::{
        self,
        ForkResult,
        Gid,
        Pid,
        Uid, //
    },
};

use crate::protocol::{
    Command,
    SignalSet,
    StreamKind, //
};

/// The step that failed.
#[derive(Clone, Copy)]
pub enum SpawnError {
    Prepare(Errno),
    Folder(Errno),
    Execute(Errno),
}

impl From<Errno> for SpawnError {
    fn from(errno: Errno) -> Self {
        Self::Prepare(errno)
    }
}

/// Starts `command` as the leader of a process group. `files` has a file for each of its streams.
pub fn spawn(command: &Command, files: &[OwnedFd]) -> Result<Pid, SpawnError> {
    // Keep what the child still needs out of the way of the numbers that it fills.
    let numbers = command.streams.iter().flat_map(|each| &each.descriptors);
    let free = numbers.max().map_or(0, |last| last.saturating_add(1));
    let files: Result<Vec<_>, _> = files.iter().map(|file| copy(file.as_fd(), free)).collect();
    let files = files?;
    let (reports, low) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let report = copy(low.as_fd(), free)?;
    drop(low);
    let (arguments, environment) = (pointers(&command.arguments), pointers(&command.environment));
    let groups: Vec<_> = command.user.groups.iter().copied().map(Gid::from).collect();
    let program = command.arguments.first().ok_or(Errno::EINVAL)?;

    // SAFETY: The child neither allocates nor takes a lock, and ends in `execvp` or `_exit`.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        // SAFETY: This is the child.
        let failure = match unsafe { prepare(command, &files, &groups) } {
            Err(errno) => [0, errno as u8],
            Ok(()) => match unistd::chdir(&*command.folder) {
                Err(errno) => [1, errno as u8],
                // SAFETY: The lists end in null, and no other thread is left to read `environ`.
                // `execvp` takes PATH from there.
                Ok(()) => unsafe {
                    libc::environ = environment.as_ptr().cast_mut().cast();
                    libc::execvp(program.as_ptr(), arguments.as_ptr());
                    [2, Errno::last() as u8]
                },
            },
        };
        let _ = unistd::write(&report, &failure);
        // SAFETY: The call has no preconditions.
        unsafe { libc::_exit(1) }
    };
    drop(report);
    let mut failure = [0; 2];
    if File::from(reports).read_exact(&mut failure).is_err() {
        return Ok(child);
    }
    super::wait(child)?;
    let errno = Errno::from_raw(failure[1].into());
    Err(match failure[0] {
        0 => SpawnError::Prepare(errno),
        1 => SpawnError::Folder(errno),
        _ => SpawnError::Execute(errno),
    })
}

/// Gives this process the descriptors, limits, user and signal settings of `command`.
///
/// # Safety
///
/// This must be a child that is about to call `execvp`, since descriptors are replaced under their
/// owners.
unsafe fn prepare(command: &Command, files: &[OwnedFd], groups: &[Gid]) -> nix::Result<()> {
    // Unlike init, the command may be killed for lack of memory.
    let score = open(c"/proc/self/oom_score_adj", OFlag::O_WRONLY, Mode::empty())?;
    unistd::write(score, b"0")?;

    let streams = || command.streams.iter().zip(files);
    match streams().find(|(stream, _)| matches!(stream.kind, StreamKind::Terminal(..))) {
        Some((_, terminal)) => {
            unistd::setsid()?;
            // SAFETY: TIOCSCTTY takes no pointer.
            Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) })?;
        }
        None => unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?,
    }
    for (stream, file) in streams() {
        for &number in &stream.descriptors {
            // SAFETY: By the caller's promise, nothing uses what had this number.
            Errno::result(unsafe { libc::dup2(file.as_raw_fd(), number) })?;
        }
    }
    for (resource, &(rlim_cur, rlim_max)) in (0..).zip(&command.limits) {
        let limit = libc::rlimit { rlim_cur, rlim_max };
        // SAFETY: `limit` is valid for reading.
        Errno::result(unsafe { libc::setrlimit(resource, &limit) })?;
    }
    unistd::setgroups(groups)?;
    unistd::setgid(Gid::from(command.user.gid))?;
    unistd::setuid(Uid::from(command.user.uid))?;
    nix::sys::stat::umask(Mode::from_bits_truncate(command.umask));

    super::reset_signals(command.ignored_signals);
    let mut blocked = *SigSet::empty().as_ref();
    for number in SignalSet::NUMBERS.filter(|&number| command.blocked_signals.contains(number)) {
        // SAFETY: The set is valid.
        unsafe { libc::sigaddset(&mut blocked, number) };
    }
    // SAFETY: As above.
    unsafe { SigSet::from_sigset_t_unchecked(blocked) }.thread_set_mask()
}

/// Returns a copy of `file` whose number is at least `lowest`.
fn copy(file: BorrowedFd<'_>, lowest: RawFd) -> nix::Result<OwnedFd> {
    let number = fcntl(file, FcntlArg::F_DUPFD_CLOEXEC(lowest))?;
    // SAFETY: The copy is open, and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

fn pointers(strings: &[CString]) -> Vec<*const libc::c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}
