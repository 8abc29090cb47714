// SPDX-License-Identifier: GPL-2.0

//! Runs bindgen on libibverbs' headers and ours. It is the same program that the module needs.

use std::{
    env,
    path::Path,
    process::Command, //
};

const OPTIONS: &str = "--rust-target 1.82 --formatter none --with-derive-default \
    --no-prepend-enum-name --no-doc-comments --no-debug .* \
    --allowlist-type rxedv_.*|verbs_context|ib_uverbs_(attr|ioctl_hdr)|cpu_set_t \
    --allowlist-type uverbs_default_objects|uverbs_methods_device|rdma_driver_id \
    --allowlist-type ibv_pci_atomic_op_size \
    --allowlist-function ioctl|__errno_location|ibv_(get|free|open|close)_device.* \
    --allowlist-var E[A-Z]+|SYS_VERBS_IOCTL|UVERBS_ATTR_F_.*";

fn main() {
    for input in ["src/sys.h", "../include/rxedv.h", "../include/uapi/rdma"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let output = env::var_os("OUT_DIR").expect("cargo sets it");
    let status = Command::new(env::var_os("BINDGEN").unwrap_or("bindgen".into()))
        .args(["src/sys.h", "-o"])
        .arg(Path::new(&output).join("sys.rs"))
        .args(OPTIONS.split_whitespace())
        .args(["--", "-I../include", "-I../include/uapi"])
        .status()
        .expect("cannot run bindgen; install it");
    assert!(
        status.success(),
        "bindgen has failed; it needs the headers of libibverbs"
    );
}
