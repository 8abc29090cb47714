#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The Debian packages in the clean guest, with the commands of Documentation/install.rst.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"
export DEBIAN_FRONTEND=noninteractive
echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/yes
cd "$job" || exit

c_driver_at_first() {
	connect
	runs_on C
}

installation() {
	# See packages-root.sh. DKMS does all else here.
	# shellcheck disable=SC2016 # DKMS sets the variable.
	echo 'MAKE[0]="cp /run/job/$kernelver.ko rdma_rxe.ko"' >/etc/dkms/rdma-rxe.conf
	sudo apt update
	sudo apt install ./build/deb/*.deb 2>&1 | tee /tmp/output ||
		{ tail -n 40 /var/lib/dkms/rdma-rxe/*/build/make.log && false; }
	built_for_every_kernel
	grep "The C driver is already loaded" /tmp/output
}

our_driver() {
	sudo modprobe -r rdma_rxe
	runs_on Rust
}

library() {
	library_works /usr/share/doc/librxedv-dev/examples/placement.c
}

secure_boot() {
	sudo modprobe -r rdma_rxe
	lock_down
	refused "Key was rejected|not permitted" modprobe rdma_rxe
	refused "Secure Boot.*mokutil --import /var/lib/dkms/mok.pub" /usr/src/rdma-rxe-*/tools/check-load.sh
	[[ -f /var/lib/dkms/mok.pub ]]
}

removal() {
	sudo apt remove rdma-rxe-dkms librxedv1 librxedv-dev rxedv
	[[ ! $(dkms status) && ! -e /usr/bin/rxedv ]]
	runs_on C
}

step c_driver_at_first
step installation
step our_driver
step library
step secure_boot
step removal
