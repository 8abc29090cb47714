#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes /kernel/build from Debian's arm64 headers, as `make` does for a user.
set -euo pipefail
headers=/usr/src/linux-headers-$(</kernel/release)
export RUSTC=/kernel/compiler/rustc

tools/check-kernel.sh "$headers"
KSOURCE=/kernel/source tools/prepare-crates.sh "$headers" /kernel/build -j"$(nproc)"
