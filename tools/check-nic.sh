#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Checks this machine's rxe device against another machine's RoCE device, and prints a report.
set -u
export LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin

usage() {
	cat <<-'EOF'
		Usage: check-nic.sh OUR_ADDRESS NIC_ADDRESS [COMMAND...]

		Run it on the machine with the rxe device. The two IPv4 addresses choose the devices.
		COMMAND must reach a shell on the NIC's machine without a question; the default is
		"ssh NIC_ADDRESS". Both machines need iproute2, ibverbs-utils, rdmacm-utils and perftest,
		and must let each other reach UDP port 4791 and TCP port 18515. Root is not needed.
	EOF
}

# For one program. The slowest of them moves 13 MB.
seconds=60
# A name, and the command of both sides. DEVICE and GID stand for each side's own.
checks=(
	"rdma_cm, 64 B, verified|rping -C 100 -V -S 64"
	"rdma_cm, 60 KB, verified|rping -C 100 -V -S 60000"
	"RC SEND, verified|ibv_rc_pingpong -d DEVICE -g GID -n 100 -s 16384 -c"
	"RC SEND to an SRQ, verified|ibv_srq_pingpong -d DEVICE -g GID -n 100 -q 4 -c"
	"UC SEND, verified|ibv_uc_pingpong -d DEVICE -g GID -n 100 -c"
	"UD SEND, verified|ibv_ud_pingpong -d DEVICE -g GID -n 100 -s 512 -c"
	"A stream of SENDs|ib_send_bw -d DEVICE -x GID -F -n 200"
	"A stream of WRITEs|ib_write_bw -d DEVICE -x GID -F -n 200"
	"A stream of READs|ib_read_bw -d DEVICE -x GID -F -n 200"
	"Fetch-and-add|ib_atomic_bw -d DEVICE -x GID -F -n 200 -A FETCH_AND_ADD"
	"Compare-and-swap|ib_atomic_bw -d DEVICE -x GID -F -n 200 -A CMP_AND_SWAP"
)

# The next four functions run on either machine.

# Prints the device, the port and the index of the RoCEv2 GID of the address $1.
find_gid() {
	local bytes wanted file folder
	IFS=. read -ra bytes <<<"$1"
	printf -v wanted '0000:ffff:%02x%02x:%02x%02x' "${bytes[@]}"
	grep -ls "$wanted\$" /sys/class/infiniband/*/ports/*/gids/* | while read -r file; do
		grep -qs 'RoCE v2' "${file/gids/gid_attrs/types}" || continue
		folder=${file%/gids/*}
		file=${file#/sys/class/infiniband/}
		echo "${file%%/*} ${folder##*/} ${file##*/}"
	done | head -n 1
}

describe() {
	echo "$1, firmware $(cat "/sys/class/infiniband/$1/fw_ver"), Linux $(uname -r)," \
		"MTU $(ibv_devinfo -d "$1" -i "$2" | awk '/active_mtu/ { print $2 }')"
}

counters() {
	grep -rs '' "/sys/class/infiniband/$1/ports/$2/hw_counters" | sed 's|.*/||; s/:/ /'
}

# Waits until the server $1 accepts its client, for up to 20 s.
await_server() {
	local deadline=$((SECONDS + 20))
	until [[ $(ss -Hltn 'sport = :18515') ]] || rdma resource show cm_id | grep -q "LISTEN.* $1 "; do
		((SECONDS < deadline)) || return
		sleep 0.1
	done
}

# Runs the command that follows on the side $1, "ours" or "nic".
on() {
	if [[ $1 == ours ]]; then
		"${@:2}" </dev/null 2>&1
		return
	fi
	local output
	# Not every remote shell passes a status on, so the output ends with it.
	output=$({
		declare -f find_gid describe counters await_server
		# shellcheck disable=SC2016 # The other machine expands these.
		printf '%s\n' 'PATH=$PATH:/usr/sbin:/sbin' "$(printf '%q ' "${@:2}")</dev/null 2>&1" 'echo "status $?"'
	} | "${remote[@]}" bash 2>&1)
	printf '%s' "${output%status [0-9]*}"
	[[ $output == *"status 0" ]]
}

# Runs the command $3 on the side $1, as a client if the server's side $2 is given.
run() {
	local words
	read -ra words <<<"$3"
	words=("${words[@]/#DEVICE/${device[$1]}}")
	words=("${words[@]/#GID/${gid[$1]}}")
	if [[ ${words[0]} != rping ]]; then
		words+=(-i "${port[$1]}" ${2:+"${address[$2]}"})
	elif [[ $2 ]]; then
		words+=(-c -a "${address[$2]}")
	else
		words+=(-s -a "${address[$1]}")
	fi
	on "$1" timeout "$seconds" "${words[@]}"
}

# Runs the command $3 between the server's side $1 and the client's side $2.
passes() {
	local failed=
	run "$1" "" "$3" >"$work/server" &
	on "$1" await_server "${3%% *}" >/dev/null
	run "$2" "$1" "$3" >"$work/client" || failed=1
	wait $! || failed=1
	# The pingpong programs only print that data is wrong.
	grep -qs 'invalid data' "$work"/{server,client} && failed=1
	[[ $failed ]] || return 0
	{
		printf '\n%s, with the server on %s:\n' "$3" "${address[$1]}"
		tail -n 6 "$work/server" | sed 's/^/  server: /'
		tail -n 6 "$work/client" | sed 's/^/  client: /'
	} >>"$work/failures"
	return 1
}

give_up() {
	echo "check-nic.sh: $1" >&2
	exit 2
}

[[ ${1:-} != -h && ${1:-} != --help ]] || { usage && exit; }
(($# >= 2)) || { usage >&2 && exit 2; }
declare -A address=([ours]=$1 [nic]=$2) device port gid
remote=("${@:3}")
((${#remote[@]})) || remote=(ssh -o BatchMode=yes "$2")
work=$(mktemp --directory)
trap 'rm -r "$work"' EXIT

for side in ours nic; do
	[[ ${address[$side]} =~ ^((0|[1-9][0-9]{0,2})(\.|$)){4}$ ]] ||
		give_up "'${address[$side]}' is not an IPv4 address"
done
output=$(on nic true) || give_up "'${remote[*]}' reaches no shell: $output"
for side in ours nic; do
	for program in rdma ibv_devinfo rping ib_send_bw; do
		on $side command -v $program >/dev/null || give_up "${address[$side]} lacks the program $program"
	done
	read -r "device[$side]" "port[$side]" "gid[$side]" < <(on $side find_gid "${address[$side]}")
	[[ ${gid[$side]} ]] || give_up "no RoCEv2 device has the address ${address[$side]}"
	printf '%-5s %s: %s\n' "${side^^}" "${address[$side]}" \
		"$(on $side describe "${device[$side]}" "${port[$side]}")"
	on $side counters "${device[$side]}" "${port[$side]}" >"$work/$side"
done

failures=0
printf '\n%-30s %-12s %s\n' Check "We serve" "The NIC serves"
for check in "${checks[@]}"; do
	results=()
	for sides in "ours nic" "nic ours"; do
		result=ok
		passes "${sides% *}" "${sides#* }" "${check#*|}" || result=FAILED failures=$((failures + 1))
		results+=("$result")
	done
	printf '%-30s %-12s %s\n' "${check%|*}" "${results[@]}"
done

for side in ours nic; do
	printf '\nCounters that have grown on %s:\n' "${address[$side]}"
	on $side counters "${device[$side]}" "${port[$side]}" |
		awk 'FILENAME != "-" { before[$1] = $2; next }
			$2 > before[$1] { printf "  %-30s %.0f\n", $1, $2 - before[$1] }' "$work/$side" - | sort
done
[[ ! -e $work/failures ]] || cat "$work/failures"
printf '\n%d passed, %d failed\n' $((2 * ${#checks[@]} - failures)) $failures
((failures == 0))
