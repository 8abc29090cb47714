#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs at each boot of the disk that upgrade-root.sh has left, once for each series and once more.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"

# Waits for the device $1 on the interface $2, from our driver.
appears() {
	local deadline=$((SECONDS + 120))
	until [[ $(cat "/sys/class/infiniband/$1/parent") == "$2" ]]; do
		((SECONDS < deadline)) || { journalctl --no-pager --boot --unit 'rxe-link*' && false; }
		sleep 1
	done
	grep -- -rust "/sys/class/infiniband/$1/fw_ver"
}

configuration() {
	[[ ! -e /sys/class/infiniband/rxe0 ]]
	echo 'eth0 rxe0' | sudo tee -a /etc/rdma/rxe.conf
	sudo systemctl restart rxe-links
	appears rxe0 eth0
	printf 'not a good line\r\n  late-0 \r\n' >>/etc/rdma/rxe.conf
}

link_is_back() {
	appears rxe0 eth0
	connect
	moves_data
	systemctl start rxe-links || true
	journalctl --no-pager --boot --unit rxe-links | grep 'rxe.conf:8: expected an interface'
}

interface_made_again() {
	for _ in 1 2 3 4 5 6; do
		ip link add late-0 type dummy
		appears rxe_late-0 late-0
		ip link delete late-0
	done
	ip link add other type dummy
	udevadm settle
	[[ $(rdma link show) != *other* ]]
	ip link set other name late-0
	appears rxe_late-0 late-0
}

released_programs() {
	/opt/released/rxedv info
	/opt/released/rxedv info --json rxe0 | grep '"rxe0"'
	/opt/released/placement rxe0 $address
}

if grep -q ^eth0 /etc/rdma/rxe.conf; then
	step link_is_back
	step interface_made_again
	step released_programs
else
	step configuration
fi
