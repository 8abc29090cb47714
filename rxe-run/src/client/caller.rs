// SPDX-License-Identifier: GPL-2.0

//! Describes what a child of this process would inherit.

use std::{
    env,
    ffi::{
        CStr,
        CString,
        OsString, //
    },
    fs::{
        self,
        File, //
    },
    io::IsTerminal,
    os::{
        fd::RawFd,
        unix::{
            ffi::OsStringExt,
            fs::{
                FileTypeExt,
                MetadataExt, //
            },
        },
    },
    sync::Arc,
};

use anyhow::{
    Context,
    Result, //
};
use nix::{
    fcntl::{
        fcntl,
        FcntlArg, //
    },
    unistd,
};

use super::terminal;
use crate::{
    protocol::{
        Command,
        SignalSet,
        Stream,
        StreamKind,
        User, //
    },
    sys,
};

pub struct Caller {
    pub command: Command,
    /// The file behind each of the command's streams.
    pub files: Vec<Arc<File>>,
}

impl Caller {
    /// Without `arguments`, the command is the user's shell. No signal may have been blocked yet.
    pub fn new(mut arguments: Vec<OsString>) -> Result<Self> {
        if arguments.is_empty() {
            let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
            arguments.push(shell.unwrap_or("/bin/sh".into()));
        }
        let status = fs::read("/proc/self/status").context("/proc must be mounted")?;
        let status = String::from_utf8_lossy(&status);
        let field = |name, radix| {
            let text = status.lines().find_map(|line| line.strip_prefix(name));
            text.and_then(|text| u64::from_str_radix(text.trim(), radix).ok())
                .with_context(|| format!("/proc/self/status has no {name}"))
        };
        let folder = env::current_dir().context("cannot find the current folder")?;
        let (streams, files) = streams()?.into_iter().unzip();
        let c_string = |text: OsString| CString::new(text.into_vec());
        let arguments: Result<_, _> = arguments.into_iter().map(c_string).collect();
        let command = Command {
            arguments: arguments?,
            environment: environment()?,
            folder: c_string(folder.into())?,
            user: User {
                uid: unistd::geteuid().into(),
                gid: unistd::getegid().into(),
                groups: unistd::getgroups()?.into_iter().map(Into::into).collect(),
            },
            umask: field("Umask:", 8)? as u32,
            limits: sys::limits(),
            // Rust's start-up code has ignored SIGPIPE.
            ignored_signals: SignalSet(field("SigIgn:", 16)? & !(1 << (libc::SIGPIPE - 1))),
            blocked_signals: SignalSet(field("SigBlk:", 16)?),
            streams,
            linger: None,
        };
        Ok(Self { command, files })
    }
}

/// Unlike `env::vars_os`, this keeps entries that are not of the form `NAME=VALUE`.
fn environment() -> Result<Vec<CString>> {
    let bytes = fs::read("/proc/self/environ").context("cannot read /proc/self/environ")?;
    let entries = bytes.split_inclusive(|&byte| byte == 0);
    let entries = entries.map(|entry| Ok(CStr::from_bytes_with_nul(entry)?.to_owned()));
    entries.collect()
}

/// Makes a stream of each inherited descriptor. Those that write to one file share a stream, which
/// keeps their output in order.
fn streams() -> Result<Vec<(Stream, Arc<File>)>> {
    let mut inherited = Vec::new();
    for (number, descriptor) in sys::inherited_descriptors()? {
        let file = File::from(descriptor);
        let metadata = file.metadata()?;
        let kind = metadata.file_type();
        let carries_data =
            kind.is_file() || kind.is_fifo() || kind.is_socket() || kind.is_char_device();
        if number <= libc::STDERR_FILENO || carries_data {
            inherited.push((number, (metadata.dev(), metadata.ino()), file));
        }
    }
    let interactive = match &inherited[..] {
        [(0, input, file), (1, output, _), ..] if input == output && file.is_terminal() => {
            (!terminal::is_in_background(file)).then_some(*input)
        }
        _ => None,
    };

    let mut streams: Vec<(_, Stream, _)> = Vec::new();
    for (number, inode, file) in inherited {
        let kind = match interactive == Some(inode) {
            true => StreamKind::Terminal(sys::window_size(&file), terminal::modes(&file)?),
            false => one_way_kind(number, &file)?,
        };
        let shared = streams
            .iter_mut()
            .find(|(other, stream, _)| *other == inode && stream.kind == kind && kind.has_output());
        let descriptors = vec![number];
        match shared {
            Some((_, stream, _)) => stream.descriptors.push(number),
            None => streams.push((inode, Stream { kind, descriptors }, Arc::new(file))),
        }
    }
    Ok(streams.into_iter().map(|(_, s, file)| (s, file)).collect())
}

fn one_way_kind(number: RawFd, file: &File) -> Result<StreamKind> {
    let read_only = fcntl(file, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY;
    Ok(match number {
        libc::STDIN_FILENO => StreamKind::Input,
        _ if file.is_terminal() => StreamKind::Screen(sys::window_size(file)),
        libc::STDOUT_FILENO | libc::STDERR_FILENO => StreamKind::Output,
        _ if read_only => StreamKind::Input,
        _ => StreamKind::Output,
    })
}
