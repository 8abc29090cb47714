#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes /kernel/build, which modules are built against. Debian's headers would do, but they omit
# the metadata of the kernel's Rust crates. The same compiler and configuration reproduce it.
set -euo pipefail
release=$(</kernel/release)
headers=/kernel/packages/usr/src/linux-headers-$release

rm -rf /kernel/build
mkdir /kernel/build
cp "$headers"/{.config,Module.symvers} /kernel/build
make -C /kernel/source -j"$(nproc)" O=/kernel/build KERNELRELEASE="$release" \
	RUSTC=/kernel/compiler/rustc olddefconfig modules_prepare
