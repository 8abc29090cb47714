#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# A guest's first process: assembles the root file system and hands over to init.sh.
set -e

busybox mkdir -p /dev /proc /lower /scratch /root
busybox mount -t proc proc /proc
mount -t devtmpfs dev /dev
while read -r module; do insmod "/modules/$module"; done </modules/order

mount -t erofs -o ro /dev/vda /lower
mount -t tmpfs -o mode=755 scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/lower,upperdir=/scratch/upper,workdir=/scratch/work root /root

modules=/root/usr/lib/modules/$(uname -r)
mkdir -p "$modules"
mount -t erofs -o ro /dev/vdb "$modules"
mount -t 9p -o ro,trans=virtio,msize=512000 src /root/src
exec switch_root /root /bin/bash /src/tools/harness/boot/init.sh
