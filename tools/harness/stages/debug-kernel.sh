#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the debug kernel in /kernel/debug. What an earlier run has compiled is used again.
set -euo pipefail
wanted=$PWD/${0%/*}/debug.config
make=(make -C /kernel/source -j"$(nproc)" O=/kernel/debug LLVM=1)

"${make[@]}" KCONFIG_ALLCONFIG="$wanted" allnoconfig
if grep ^CONFIG_ "$wanted" | grep -vxFf /kernel/debug/.config; then
	echo "The kernel did not take the options above"
	exit 1
fi
"${make[@]}" vmlinux modules
