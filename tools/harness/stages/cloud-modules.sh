#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Adds to Debian's cloud kernel the modules that it lacks and the guests need: 9p for their shared
# folders, and the C driver, in whose place they get the driver under test.
set -euo pipefail
tree=/kernel/packages/usr/lib/modules/$(</kernel/release)/kernel

for folder in net/9p fs/9p drivers/infiniband/sw/rxe; do
	make -C /kernel/build -j"$(nproc)" M=/kernel/source/$folder MO=/tmp/$folder \
		RUSTC=/kernel/compiler/rustc CONFIG_{NET_9P,NET_9P_VIRTIO,9P_FS,RDMA_RXE}=m \
		KBUILD_EXTRA_SYMBOLS="$(find /tmp -name Module.symvers -printf '%p ')" modules
	install -D --mode=644 --target-directory="$tree/$folder" /tmp/$folder/*.ko
done
