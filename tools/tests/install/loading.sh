#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What keeps the kernel from using our module, in a guest that starts with the C driver.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"
check=/src/tools/check-load.sh
ours=$job/ours.ko
theirs=/root/rdma_rxe.ko

c_driver_loaded() {
	rdma link add rxe0 type rxe netdev eth0
	$check $theirs
	refused "C driver is already loaded.*modprobe -r rdma_rxe" $check $ours
	rmmod rdma_rxe
	$check $ours
}

our_driver_left_loaded() {
	modprobe -a ib_uverbs ip6_udp_tunnel udp_tunnel
	insmod $ours
	$check $ours
	refused "Rust driver is still loaded.*modprobe -r rdma_rxe" $check $theirs
	rmmod rdma_rxe
}

secure_boot() {
	lock_down
	refused "Key was rejected|not permitted" insmod $ours
	refused "Secure Boot.*not signed.*SIGN_KEY" $check $ours
	# Debian has signed the C driver, with a key that the kernel trusts.
	$check $theirs
	insmod $theirs
}

step c_driver_loaded
step our_driver_left_loaded
step secure_boot
