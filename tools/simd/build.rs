// SPDX-License-Identifier: GPL-2.0

//! Sets the kernel's configuration symbol for the host's architecture.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(CONFIG_X86_64, CONFIG_KASAN)");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|name| name == "x86_64") {
        println!("cargo::rustc-cfg=CONFIG_X86_64");
    }
}
