#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the rest of LLVM, which KASAN and kCFI need in a kernel with Rust.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

apt-get -o Acquire::Retries=3 -o Acquire::Languages=none update
apt-get -o Acquire::Retries=3 install --yes --no-install-recommends --no-upgrade lld llvm
apt-get clean
