// SPDX-License-Identifier: GPL-2.0

//! Looks for libibverbs' rxe provider, without which programs find no device and do not say why.

use std::{
    env, fs,
    path::{
        Path,
        PathBuf, //
    },
};

pub const ADVICE: &str = "warning: found no rxe provider for libibverbs (librxe-rdmav*.so): \
    install ibverbs-providers on Debian or Ubuntu, or else libibverbs or rdma-core";

const PREFIXES: [&str; 3] = ["/usr", "/usr/local", "/run/current-system/sw"];
const LIBRARY_FOLDERS: [&str; 3] = ["lib/x86_64-linux-gnu", "lib64", "lib"];

pub fn is_installed() -> bool {
    let listed = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect();
    let (programs, libraries): (Vec<_>, Vec<_>) = (listed("PATH"), listed("LD_LIBRARY_PATH"));
    // Conda, Spack and a build of rdma-core have their libraries beside their programs.
    let prefixes = programs.iter().filter_map(|folder| folder.parent());
    let prefixes = PREFIXES.iter().map(Path::new).chain(prefixes);
    let mut folders = prefixes
        .flat_map(|prefix| LIBRARY_FOLDERS.map(|folder| prefix.join(folder)))
        .chain(libraries);
    env::var_os("RDMAV_DRIVERS").is_some()
        || folders.any(|folder| holds_provider(folder.join("libibverbs")) || holds_provider(folder))
}

fn holds_provider(folder: PathBuf) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(b"librxe-rdmav")
    })
}
