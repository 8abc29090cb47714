#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes modules.img, the guests' /lib/modules/RELEASE, and takes the C driver out of it.
set -euo pipefail
release=$(</kernel/release)
tree=/kernel/modules/lib/modules/$release

rm -rf /kernel/modules
mkdir -p "${tree%/*}"
cp -a "/kernel/packages/usr/lib/modules/$release" "$tree"

# Unpack now what would be slow to unpack under emulation, less the hardware that no guest has.
rm -rf "$tree"/kernel/{sound,drivers/{gpu,iio,media,staging,usb,net/{ethernet,wireless}}}
find "$tree" -name '*.ko.xz' -print0 | xargs -0 -n64 -P"$(nproc)" xz --decompress
depmod --basedir /kernel/modules "$release"

# The index keeps this path. A guest binds the one driver that it is given over the empty file.
driver=$tree/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko
cp "$driver" /images/rdma_rxe-c.ko
: >"$driver"

mkfs.erofs --quiet --all-root /images/modules.new "$tree"
mv /images/modules.{new,img}
