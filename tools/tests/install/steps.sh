# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced by the scripts beside it, each of which is a series of steps in one guest.
job=/run/job
address=192.0.2.1

# Runs the function $1 until a command fails, and tells the host. Later steps run all the same.
step() {
	local start=$SECONDS
	(
		set -exo pipefail
		"$1"
	) &>"$job/$1.log"
	echo "$1 $? $((SECONDS - start))" >>"$job/steps"
}

# Runs a command that must fail, and say what matches $1.
refused() {
	local pattern=$1 output
	shift
	if output=$("$@" 2>&1); then return 1; fi
	[[ $output =~ $pattern && $output != *$'\n'* ]]
}

# What the kernel does of its own accord under Secure Boot. It lasts until the guest stops.
lock_down() {
	mountpoint -q /sys/kernel/security || mount -t securityfs security /sys/kernel/security
	echo integrity >/sys/kernel/security/lockdown
}

connect() {
	ip address add $address/24 dev eth0
	ip link set eth0 up
}

# Lets the kernel load a driver, which must be the one in the language $1, and moves data with it.
runs_on() {
	[[ ! -e /sys/module/rdma_rxe ]]
	sudo rdma link add rxe0 type rxe netdev eth0
	# Of the two, only ours comes from outside the kernel.
	local found=C
	[[ $(</sys/module/rdma_rxe/taint) != *O* ]] || found=Rust
	[[ $found == "$1" ]]
	moves_data
}

built_for_every_kernel() {
	local release
	for release in $(linux-version list); do
		dkms status -k "$release" | grep '^rdma-rxe/.*: installed'
	done
}

moves_data() {
	udevadm settle
	timeout 120 rping -s -C 10 -S 5000 -V &
	until [[ $(rdma resource show cm_id) == *LISTEN* ]]; do
		kill -0 $!
		sleep 0.2
	done
	[[ $(timeout 120 rping -c -a $address -C 10 -S 5000 -V -v | grep -c rdma-ping) == 10 ]]
	wait $!
}

# Uses the command, and builds and runs the example $1 with the library and its headers.
library_works() {
	rxedv info
	rxedv info --json rxe0 | grep '"rxe0"'
	cc "$1" -o /tmp/placement -lrxedv -libverbs
	/tmp/placement rxe0 $address
}
