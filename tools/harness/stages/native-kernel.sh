#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds rxe-run's kernel in /kernel/native. What an earlier run has compiled is used again.
set -euo pipefail
wanted=$PWD/rxe-run/kernel/config
source=/kernel/native-source
make=(make -C "$source" -j"$(nproc)" O=/kernel/native ARCH=um)

# patch replaces the files that it changes, so the originals behind these hard links stay.
rm -rf "$source"
cp -al /kernel/source "$source"
cat rxe-run/kernel/*.patch | patch --directory="$source" --strip=1 --fuzz=0

"${make[@]}" KCONFIG_ALLCONFIG="$wanted" allnoconfig
if grep ^CONFIG_ "$wanted" | grep -vxFf /kernel/native/.config; then
	echo "The kernel did not take the options above"
	exit 1
fi
"${make[@]}" KBUILD_BUILD_USER=rxe-run KBUILD_BUILD_HOST=rxe-run linux modules
cp /kernel/native/{drivers/infiniband/sw/rxe/rdma_rxe.ko,rdma_rxe-c.ko}
