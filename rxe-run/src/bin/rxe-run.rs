// SPDX-License-Identifier: GPL-2.0

//! The command that users run.

fn main() {
    rxe_run::host::main()
}
