#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes disk.img from the clean root, and copies that root's kernel and initramfs beside it.
set -euo pipefail

install tools/harness/boot/job.sh /usr/local/sbin/job
echo 'deb [trusted=yes] copy:/srv/archive ./' >/srv/archive/sources.list
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab

install --mode=644 /vmlinuz /images/vmlinux
install --mode=644 /initrd.img /images/initramfs.cpio
mkdir /run/root
mount --bind / /run/root
rm -f /images/disk.new
mkfs.ext4 -q -O ^has_journal -d /run/root /images/disk.new 8G
chmod a+r /images/disk.new
mv /images/disk.{new,img}
