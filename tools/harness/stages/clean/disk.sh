#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes disk.img from the clean root. Beside it go the kernel and the initramfs of each series, in
# a folder of that name, to which `newest` links.
set -euo pipefail

install tools/harness/boot/clean.sh /usr/local/sbin/job
echo 'deb [trusted=yes] copy:/srv/archive ./' >/srv/archive/sources.list
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab

find /images -mindepth 1 -delete
for release in $(linux-version list | linux-version sort); do
	series=$(cut -d. -f1,2 <<<"$release")
	install -D --mode=644 "/boot/vmlinuz-$release" "/images/$series/vmlinux"
	install --mode=644 "/boot/initrd.img-$release" "/images/$series/initramfs.cpio"
	ln -sfn "$series" /images/newest
done
mkdir /run/root
mount --bind / /run/root
mkfs.ext4 -q -O ^has_journal -d /run/root /images/disk.new 10G
chown --recursive --reference=/images /images
mv /images/disk.{new,img}
