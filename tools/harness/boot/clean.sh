#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What systemd runs in a guest that has a whole Debian system: the host's job, as in job.sh.
# When this ends, systemd shuts the guest down.
set -eu
job=/run/job

mkdir "$job"
mount -t 9p -o trans=virtio,msize=512000 job "$job"
udevadm settle
: >"$job/booted"

# The archive on the disk stands in for Debian's.
cp /srv/archive/sources.list /etc/apt
echo guest >/proc/sys/kernel/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >"$job/ready"

export HOME=/root LANG=C.UTF-8
cd
bash "$job/command" </dev/null 2>&1 | cat >"$job/output"
echo "${PIPESTATUS[0]}" >"$job/status"
