#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "install KDIR" puts ./rdma_rxe.ko where modprobe prefers it to the kernel's own, which stays as
# it is. "uninstall" takes it away from every kernel. Both work under $DESTDIR, if that is set.
set -euo pipefail
# shellcheck source=tools/refuse.sh
source "${0%/*}/refuse.sh"
PATH=$PATH:/usr/sbin:/sbin
kernels=${DESTDIR:-}/lib/modules
place=updates/rdma-rxe/rdma_rxe.ko

# Whoever installs a staged tree runs depmod then.
announce() {
	[[ ! ${DESTDIR:-} ]] || return 0
	depmod "$1"
	if [[ $1 == "$(uname -r)" ]] && modinfo rdma_rxe &>/dev/null; then
		"${0%/*}/check-load.sh" || true
	fi
}

install_for() {
	local kdir=$1 release hash
	read -r release _ < <(modinfo --field vermagic rdma_rxe.ko)
	copy=$(mktemp)
	trap 'rm "$copy"' EXIT
	"${CROSS_COMPILE:-}strip" --strip-debug -o "$copy" rdma_rxe.ko
	if [[ ${SIGN_KEY:-}${SIGN_CERT:-} ]]; then
		hash=$(sed -n 's/^CONFIG_MODULE_SIG_HASH=//p' "$kdir/include/config/auto.conf" | tr -d '"')
		"$kdir/scripts/sign-file" "$hash" "${SIGN_KEY:-}" "${SIGN_CERT:-}" "$copy" ||
			refuse "The module could not be signed" "Set SIGN_KEY to a private key, and SIGN_CERT to its certificate"
	fi
	install -D --mode=644 "$copy" "$kernels/$release/$place"
	echo "Installed $kernels/$release/$place"
	announce "$release"
}

uninstall() {
	local file kernel
	for file in "$kernels"/*/"$place"; do
		[[ -e $file ]] || continue
		kernel=${file%/"$place"}
		rm "$file"
		rmdir --ignore-fail-on-non-empty "${file%/*}" "$kernel/updates"
		echo "Removed $file"
		announce "${kernel##*/}"
	done
}

[[ ${DESTDIR:-} || -w $kernels ]] || refuse "Only root can change $kernels" "Use sudo"
case $1 in
install) install_for "$2" ;;
uninstall) uninstall ;;
esac
