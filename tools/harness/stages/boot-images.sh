#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes the kernel image and the initramfs that guests start from.
set -euo pipefail
release=$(</kernel/release)

# QEMU starts an uncompressed kernel directly, which spares the guest seconds of unpacking.
/kernel/source/scripts/extract-vmlinux "$(find /kernel/packages -type f -name 'vmlinuz*')" >/images/vmlinux.new
mv /images/vmlinux{.new,}

mkdir -p /tmp/initramfs/{bin,modules}
install tools/harness/boot/initramfs.sh /tmp/initramfs/init
cd /tmp/initramfs
cp /usr/bin/busybox bin
modprobe --dirname /kernel/modules --set-version "$release" --show-depends --all \
	virtio_pci virtio_blk erofs overlay 9p 9pnet_virtio |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
	while read -r module; do
		cp "$module" modules
		echo "${module##*/}" >>modules/order
	done
find . | cpio --quiet --create --format=newc --owner=0:0 >/images/initramfs.new
mv /images/initramfs.{new,cpio}
