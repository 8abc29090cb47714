#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the host's job in a guest whose file systems are mounted. $1 is the guest's terminal.
#
# The job is a folder shared with the host. The host provides `rdma_rxe.ko`, `settings` and
# `command`, and may provide files to install in `root`. The guest adds `booted`, `ready`, `output`
# and `status`, in that order.
set -eu
job=/run/job terminal=$1

export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/src/tools/harness/boot/bin
export HOME=/root LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

echo guest >/proc/sys/kernel/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
echo 8 >/proc/sys/kernel/printk
ulimit -l unlimited
ip link set lo up
: >"$job/booted"

# shellcheck source=/dev/null
source "$job/settings"
export RXE_DRIVER=${driver:?} RXE_SLOWNESS=${slowness:?}
if [[ -d $job/root ]]; then
	busybox cp -a "$job/root/usr" /
fi

# The only rdma_rxe.ko in this guest is the job's, so nothing can load another.
cp "$job/rdma_rxe.ko" /root
mount --bind /root/rdma_rxe.ko "$(modinfo --filename rdma_rxe)"
depends=$(modinfo --field depends rdma_rxe)
echo "softdep rdma_rxe pre: ${depends//,/ }" >/etc/modprobe.d/rdma_rxe.conf
if [[ ${load:-} ]]; then
	modprobe rdma_rxe
	assert-driver
fi
: >"$job/ready"

cd /src
status=0
if [[ ${interactive:-} ]]; then
	setsid --ctty --wait bash "$job/command" <>"$terminal" >&0 2>&0 || status=$?
else
	# Through a pipe, since a program that opens /dev/stdout would truncate a file.
	mkfifo /run/output
	cat /run/output >"$job/output" &
	bash "$job/command" </dev/null &>/run/output || status=$?
	# The job's daemons may hold the pipe open.
	timeout 2 tail --pid=$! --sleep-interval=0.05 --follow /dev/null || true
fi
echo "$status" >"$job/status"
