// SPDX-License-Identifier: GPL-2.0

//! The caller's terminal.

use std::{
    fs::File,
    sync::Arc, //
};

use nix::{
    sys::termios::{
        cfmakeraw,
        tcgetattr,
        tcsetattr,
        SetArg,
        Termios, //
    },
    unistd,
};

use crate::protocol::{
    StreamKind,
    TerminalModes, //
};

/// Returns whether `file` is our controlling terminal, and belongs to another job for now.
pub fn is_in_background(file: &File) -> bool {
    unistd::tcgetpgrp(file).is_ok_and(|group| group != unistd::getpgrp())
}

pub fn modes(terminal: &File) -> nix::Result<TerminalModes> {
    let modes = tcgetattr(terminal)?;
    Ok(TerminalModes {
        input: modes.input_flags.bits(),
        output: modes.output_flags.bits(),
        local: modes.local_flags.bits(),
        characters: modes.control_chars,
    })
}

/// While this lives, the terminal passes each byte unchanged, for the command's own to interpret.
pub struct RawMode {
    terminal: Arc<File>,
    before: Termios,
}

impl RawMode {
    /// Returns `None` if the command is not interactive.
    pub fn enter(kinds: &[StreamKind], files: &[Arc<File>]) -> nix::Result<Option<Self>> {
        let is_terminal = |kind: &StreamKind| matches!(kind, StreamKind::Terminal(..));
        let Some(index) = kinds.iter().position(is_terminal) else {
            return Ok(None);
        };
        let terminal = files[index].clone();
        let before = tcgetattr(&terminal)?;
        let mode = Self { terminal, before };
        mode.renew();
        Ok(Some(mode))
    }

    pub fn renew(&self) {
        let mut raw = self.before.clone();
        cfmakeraw(&mut raw);
        self.set(&raw);
    }

    fn set(&self, modes: &Termios) {
        if !is_in_background(&self.terminal) {
            // This fails only if the terminal has hung up.
            let _ = tcsetattr(&self.terminal, SetArg::TCSANOW, modes);
        }
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        self.set(&self.before);
    }
}
