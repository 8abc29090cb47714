#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs under `rxe-run --root`: makes the node look like a guest under QEMU, and runs the host's job.
set -eu

rdma link delete rxe0
rmmod rdma_rxe nvme-rdma nvmet-rdma
ip -batch - <<<$'address flush dev eth0\nlink set eth0 down'

# The tests write all over the root.
mount -t tmpfs -o mode=755 scratch /mnt
mkdir /mnt/{upper,work,root}
mount -t overlay -o lowerdir=/,upperdir=/mnt/upper,workdir=/mnt/work root /mnt/root
for folder in /proc /sys /dev /run /lib/modules; do
	mkdir -p "/mnt/root$folder"
	mount --rbind $folder "/mnt/root$folder"
done
mount -t tmpfs tmp /mnt/root/tmp
mkdir /run/lock
if [[ -d /run/share ]]; then
	mkdir /mnt/root/share
	mount --bind /run/share /mnt/root/share
fi
cp /kernel/native/drivers/infiniband/sw/siw/siw.ko "/lib/modules/$(uname -r)"
depmod

# In a mere chroot, no process could make a user namespace.
cd /mnt/root
mount --move . /
exec chroot . bash /src/tools/harness/boot/job.sh "$(tty || true)"
