#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs cargo-fuzz in the root's /usr/local, and the coverage tools that match the compiler.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
apt=(apt-get --yes -o Acquire::Retries=3 -o Acquire::Languages=none -o DPkg::Lock::Timeout=600)

"${apt[@]}" update
dpkg --configure --pending || true
"${apt[@]}" install --fix-broken --no-install-recommends --no-upgrade "llvm-$llvm"
"${apt[@]}" clean
ln -sf "/usr/lib/llvm-$llvm/bin/"llvm-{cov,profdata} /usr/local/bin

# This runs as root, so it keeps out of the folders that the user's cargo writes.
CARGO_HOME=/tmp/cargo CARGO_TARGET_DIR=/tmp/target \
	cargo install --locked --debug --force --root /usr/local cargo-fuzz@0.13.1
