// SPDX-License-Identifier: GPL-2.0

//! The node's view of files: the host's, but for its own /proc, /sys, /dev, /run and /etc/hosts.

use std::{
    env,
    ffi::OsStr,
    fs::{
        self,
        File, //
    },
    io,
    os::unix::fs::{
        chroot,
        symlink,
        PermissionsExt, //
    },
    path::{
        Path,
        PathBuf, //
    },
};

use anyhow::{
    Context,
    Result, //
};
use nix::mount::{
    mount,
    MsFlags, //
};

use crate::{
    protocol::NodeConfig,
    topology::{
        NodeId,
        RUN_FOLDER, //
    },
};

const NONE: Option<&str> = None;
const KERNEL_FILE_SYSTEMS: [(&str, &str); 3] =
    [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev")];
const MORE_FILE_SYSTEMS: [(&str, &str); 6] = [
    ("devpts", "/dev/pts"),
    ("mqueue", "/dev/mqueue"),
    ("cgroup2", "/sys/fs/cgroup"),
    ("configfs", "/sys/kernel/config"),
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
];

pub fn mount_kernel_file_systems() -> Result<()> {
    let mut all = KERNEL_FILE_SYSTEMS.into_iter();
    all.try_for_each(|(kind, place)| mount_new(kind, place, ""))
}

/// Leaves the initramfs for the host's files. Returns a file of each mount of those.
pub fn enter_host_files(config: &NodeConfig, modules: &Path) -> Result<Vec<File>> {
    let rsh = fs::read("/init")?;
    let module_files = match config.modules {
        true => read_folder(modules)?,
        false => Vec::new(),
    };
    mount_new("hostfs", "/host", "")?;
    env::set_current_dir("/host")?;
    mount(Some("."), "/", NONE, MsFlags::MS_MOVE, NONE)?;
    chroot(".")?;
    let mut host_files = vec![File::open("/").context("cannot read the host's root folder")?];

    for place in ["/proc", "/sys", "/dev", "/run"] {
        make_mount_point(place.as_ref(), |path| fs::create_dir_all(path))?;
    }
    // What the host has there of these two is about another kernel.
    mirror("/run".as_ref(), &["netns".as_ref(), "rxe-run".as_ref()])?;
    mount_kernel_file_systems()?;
    for (kind, place) in MORE_FILE_SYSTEMS {
        mount_new(kind, place, "")?;
    }
    if config.host_shm {
        mount_new("hostfs", "/dev/shm", "dev/shm")?;
        host_files.push(File::open("/dev/shm")?);
    } else {
        mount_new("tmpfs", "/dev/shm", "mode=1777")?;
    }
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }

    let run = Path::new(RUN_FOLDER);
    fs::create_dir(run)?;
    fs::write(run.join("rsh"), rsh)?;
    fs::set_permissions(run.join("rsh"), PermissionsExt::from_mode(0o755))?;
    let names: Vec<_> = NodeId::all(config.nodes)
        .map(|id| format!("{id}\n"))
        .collect();
    fs::write(run.join("hosts"), names.concat())?;
    name_the_nodes(config.nodes, &run.join("etc-hosts"))?;
    if config.modules {
        make_mount_point("/lib/modules".as_ref(), |path| fs::create_dir_all(path))?;
        mount_new("tmpfs", "/lib/modules", "mode=755")?;
        fs::create_dir(modules)?;
        for (path, contents) in module_files {
            fs::write(path, contents)?;
        }
    }
    Ok(host_files)
}

/// Covers /etc/hosts with `file`, which has the nodes and then the host's own entries.
fn name_the_nodes(count: u8, file: &Path) -> Result<()> {
    let hosts = Path::new("/etc/hosts");
    let mut text = String::from("127.0.0.1 localhost\n");
    for id in NodeId::all(count) {
        text += &format!("{} {id}\n{} {}\n", id.ipv4(), id.ipv6(), id.ipv6_name());
    }
    fs::write(
        file,
        [text.into(), fs::read(hosts).unwrap_or_default()].concat(),
    )?;
    make_mount_point(hosts, |path| {
        fs::create_dir_all("/etc")?;
        File::create(path).map(drop)
    })?;
    bind(file, hosts).context("cannot cover /etc/hosts")
}

/// If the host has nothing at `path`, has `create` make it, without a change to the host's files.
fn make_mount_point(path: &Path, create: fn(&Path) -> io::Result<()>) -> Result<()> {
    let missing = path.ancestors().take_while(|each| !each.exists()).last();
    if let Some((folder, name)) = missing.and_then(|first| first.parent().zip(first.file_name())) {
        // The name may be taken by a link that leads nowhere.
        mirror(folder, &[name])?;
        create(path).with_context(|| format!("cannot create {path:?}"))?;
    }
    Ok(())
}

/// Covers `folder` with a tmpfs that has the same entries, other than `except`.
fn mirror(folder: &Path, except: &[&OsStr]) -> Result<()> {
    let folder = folder.canonicalize()?;
    let entries: Vec<_> = fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    // From here on, relative paths lead into what is covered.
    env::set_current_dir(&folder)?;
    mount_new("tmpfs", &folder, "mode=755")?;
    // A process's root is not covered by a mount on it, but its parent, the same folder, is.
    let is_root = folder.parent().is_none();
    let cover = if is_root { "/..".into() } else { folder };
    for name in entries.iter().map(fs::DirEntry::file_name) {
        if !except.contains(&&*name) {
            // The entry may have gone since, or be closed to this user.
            let _ = copy_entry(name.as_ref(), &cover.join(&name));
        }
    }
    if is_root {
        chroot(cover)?;
    }
    Ok(env::set_current_dir("/")?)
}

fn copy_entry(entry: &Path, place: &Path) -> io::Result<()> {
    let kind = entry.symlink_metadata()?.file_type();
    if kind.is_symlink() {
        return symlink(entry.read_link()?, place);
    }
    match kind.is_dir() {
        true => fs::create_dir(place)?,
        false => drop(File::create(place)?),
    }
    Ok(bind(entry, place)?)
}

fn bind(source: &Path, place: &Path) -> nix::Result<()> {
    let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
    mount(Some(source), place, NONE, flags, NONE)
}

fn mount_new(kind: &str, place: impl AsRef<Path>, options: &str) -> Result<()> {
    let place = place.as_ref();
    fs::create_dir_all(place)?;
    mount(
        Some(kind),
        place,
        Some(kind),
        MsFlags::empty(),
        Some(options),
    )
    .with_context(|| format!("cannot mount {kind} on {place:?}"))
}

fn read_folder(folder: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let read = |entry: io::Result<fs::DirEntry>| {
        let path = entry?.path();
        fs::read(&path).map(|contents| (path, contents))
    };
    fs::read_dir(folder)?.map(read).collect()
}
