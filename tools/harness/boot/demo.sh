#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The two sides of `make demo`. The server is unseen; the client shows each command that it runs.
set -euo pipefail
server=192.0.2.2 client=192.0.2.1 ready_port=7000

show() {
	printf '\nguest# %s\n' "$*"
	eval "$*"
}

connect() {
	ip address add "$1/24" dev eth0
	ip link set eth0 up
}

if [[ $1 == server ]]; then
	connect $server
	rdma link add rxe0 type rxe netdev eth0
	rping -s -P -S 65000 &
	until [[ $(rdma resource show cm_id) == *LISTEN* ]]; do sleep 0.1; done
	socat TCP-LISTEN:$ready_port /dev/null
	wait
	exit
fi

connect $client
socat /dev/null TCP:$server:$ready_port,retry=300,interval=0.2
cd /root
echo "This guest is $client. The other, $server, has the same driver and runs rping -s."

show uname -r
read -ra depends < <(modinfo --field depends rdma_rxe.ko | tr , ' ')
show modprobe -a "${depends[@]}"
show insmod rdma_rxe.ko
assert-driver
show rdma link add rxe0 type rxe netdev eth0
show rdma link show
show rping -c -a $server -C 3 -S 60 -V -v
# rping also exits 0 when the server hangs up early, so count what came back.
show "rping -c -a $server -C 100 -S 65000 -V -v >pings"
show grep -c rdma-ping pings
(($(grep -c rdma-ping pings) == 100))
show rdma statistic show link rxe0/1

echo
echo "The other guest fetched each buffer by RDMA READ and returned it by RDMA WRITE;"
echo "rping -V found every byte unchanged."
