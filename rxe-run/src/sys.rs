// SPDX-License-Identifier: GPL-2.0

//! The calls into the C library that neither `std` nor `nix` makes safe.

mod spawn;

use std::{
    fs,
    io,
    mem,
    os::{
        fd::{
            AsFd,
            AsRawFd,
            FromRawFd,
            OwnedFd,
            RawFd, //
        },
        unix::process::CommandExt,
    },
    process,
    ptr, //
};

use nix::{
    errno::Errno,
    sched::{
        sched_setaffinity,
        CpuSet, //
    },
    sys::{
        prctl,
        resource::{
            getrlimit,
            setrlimit,
            Resource, //
        },
        signal::{
            SigSet,
            Signal, //
        },
        stat::{
            umask,
            Mode, //
        },
    },
    unistd::{
        self,
        Pid, //
    },
};
pub use spawn::{
    spawn,
    SpawnError, //
};

use crate::protocol::{
    SignalSet,
    WindowSize, //
};

/// Returns a copy of each descriptor that this process has inherited, with the original's number.
/// Above standard error, no child inherits the originals any more.
pub fn inherited_descriptors() -> io::Result<Vec<(RawFd, OwnedFd)>> {
    let mut numbers: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    // Whatever `std` opens is closed on exec, so the others are inherited.
    // SAFETY: This only reads flags, and fails for a number that is not open.
    numbers.retain(|&number| unsafe { libc::fcntl(number, libc::F_GETFD) } == 0);
    let copy = |number| {
        if number > libc::STDERR_FILENO {
            // SAFETY: This changes nothing within this process.
            Errno::result(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        }
        // SAFETY: This leaves the original as it is.
        let copy = Errno::result(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) })?;
        // SAFETY: The copy is open, and has no other owner.
        Ok((number, unsafe { OwnedFd::from_raw_fd(copy) }))
    };
    numbers.into_iter().map(copy).collect()
}

/// Returns the soft and the hard limit of each resource, in the order of their numbers.
pub fn limits() -> Vec<(u64, u64)> {
    let get = |resource| {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: `limit` is valid for writing.
        let found = unsafe { libc::getrlimit(resource, &mut limit) } == 0;
        found.then_some((limit.rlim_cur, limit.rlim_max))
    };
    (0..=libc::RLIMIT_RTTIME).map_while(get).collect()
}

/// Like `kill`. `nix` knows no real-time signals.
pub fn send_signal(target: Pid, number: i32) {
    // SAFETY: The call takes no pointers.
    unsafe { libc::kill(target.as_raw(), number) };
}

/// Has a signal take its default action on this process, although all signals are blocked.
pub fn take_default_action(number: i32) {
    // SAFETY: The set is valid, and the default action runs none of our code.
    unsafe {
        let mut set = *SigSet::empty().as_ref();
        libc::sigaddset(&mut set, number);
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}

/// Makes children wait to be reaped, even if this process has inherited an ignored SIGCHLD.
pub fn keep_zombies() {
    // SAFETY: The default action runs none of our code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Ignores the signals in `ignored`, and gives all others their default action. Only for a child
/// that is about to execute a program.
fn reset_signals(ignored: SignalSet) {
    for number in SignalSet::NUMBERS {
        let handler = match ignored.contains(number) {
            true => libc::SIG_IGN,
            false => libc::SIG_DFL,
        };
        // The kernel's `struct sigaction`. The C library refuses the two signals that it uses.
        let (action, old) = ([handler, 0, 0, 0], ptr::null_mut::<u8>());
        // SAFETY: `action` is valid for reading, and neither handler runs any of our code.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                number,
                &action,
                old,
                size_of::<u64>(),
            )
        };
    }
}

/// Waits until `child` stops or ends, and returns its wait status.
pub fn wait(child: Pid) -> nix::Result<i32> {
    let mut status = 0;
    // SAFETY: `status` is valid for writing.
    Errno::result(unsafe { libc::waitpid(child.as_raw(), &mut status, libc::WUNTRACED) })?;
    Ok(status)
}

/// Returns how many bytes a pipe holds.
pub fn unread_bytes(pipe: impl AsFd) -> nix::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int.
    Errno::result(unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}

/// Returns the size of a terminal, which is zero if it has none.
pub fn window_size(terminal: impl AsFd) -> WindowSize {
    // SAFETY: It consists of integers.
    let mut size: libc::winsize = unsafe { mem::zeroed() };
    // SAFETY: TIOCGWINSZ writes one `winsize`.
    unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
    WindowSize {
        rows: size.ws_row,
        columns: size.ws_col,
    }
}

pub fn set_window_size(terminal: impl AsFd, size: WindowSize) {
    let size = libc::winsize {
        ws_row: size.rows,
        ws_col: size.columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: TIOCSWINSZ reads one `winsize`.
    unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCSWINSZ, &size) };
}

/// Starts User-Mode Linux, which inherits `descriptors`, and dies with the calling thread.
pub fn spawn_kernel(
    mut command: process::Command,
    descriptors: &[&dyn AsFd],
    cpus: CpuSet,
) -> io::Result<process::Child> {
    let numbers: Vec<_> = descriptors.iter().map(|d| d.as_fd().as_raw_fd()).collect();
    let parent = unistd::getpid();
    let prepare = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if unistd::getppid() != parent {
            return Err(Errno::ESRCH.into());
        }
        // It signals its whole process group when it ends.
        unistd::setsid()?;
        reset_signals(SignalSet(0));
        SigSet::empty().thread_set_mask()?;
        // It has applied the command's mask by the time it creates a file.
        umask(Mode::empty());
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        // It needs one descriptor for each process and each open file inside.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        // This is only for speed.
        let _ = sched_setaffinity(Pid::from_raw(0), &cpus);
        for &number in &numbers {
            // SAFETY: The descriptor is borrowed until `spawn` returns.
            Errno::result(unsafe { libc::fcntl(number, libc::F_SETFD, 0) })?;
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) }.spawn()
}
