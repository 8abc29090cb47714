#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The init of a guest under QEMU: mounts the file systems, runs the host's job and powers off.
set -eu
trap 'busybox reboot -f' EXIT
job=/run/job

export PATH=/usr/sbin:/usr/bin

share() { busybox mount -t 9p -o trans=virtio,msize=512000 "$@"; }

busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
busybox mount -t devtmpfs dev /dev
busybox mount -t tmpfs -o mode=755 run /run
busybox mkdir /dev/pts /dev/shm /run/lock "$job"
busybox mount -t devpts devpts /dev/pts
for folder in /tmp /dev/shm; do busybox mount -t tmpfs tmp "$folder"; done
busybox mount -t cgroup2 cgroup /sys/fs/cgroup
busybox mount -t debugfs debug /sys/kernel/debug
busybox mount -t tracefs trace /sys/kernel/tracing
busybox ln -s /proc/self/fd /dev/fd
for stream in 0:stdin 1:stdout 2:stderr; do busybox ln -s "fd/${stream%:*}" "/dev/${stream#*:}"; done
share job "$job"
share -o ro kernel /kernel
if grep -qx shared=1 "$job/settings"; then
	mkdir /share
	share share /share
fi

# There is no udev to load these.
modprobe --all ib_uverbs rdma_ucm ib_umad virtio_net
bash /src/tools/harness/boot/job.sh /dev/hvc0
