#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Lays the debug kernel out in /kernel/debug-packages as kernel.sh does Debian's, to be packed alike.
set -euo pipefail
place=/kernel/debug-packages

rm -rf "$place"
mkdir -p "$place"/{packages,source}
make -C /kernel/debug LLVM=1 INSTALL_MOD_PATH="$place/packages/usr" modules_install
find "$place" -name '*.ko' -exec xz -0 {} +
cp /kernel/debug/vmlinux "$place/packages/vmlinuz"
cp /kernel/debug/include/config/kernel.release "$place/release"
