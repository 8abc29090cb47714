#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds ./rdma_rxe.ko against the kernel build folder $1. Further arguments are for Kbuild.
set -eu
# shellcheck source=tools/kernel.sh
source "${0%/*}/kernel.sh"
kdir=$1
shift

fail() {
	is_newer "$release" || exit 1
	refuse "The module does not build for Linux $release, so that kernel stays without it" \
		"Get a later version of this driver, or boot Linux $supported"
}

"${0%/*}/check-kernel.sh" "$kdir"
release=$(kernel_release "$kdir")
metadata=$(find_metadata "$kdir")
if [[ ! $metadata ]]; then
	"${0%/*}/prepare-crates.sh" "$kdir" build/kernel "$@" || fail
	kdir=build/kernel
elif [[ $metadata != "$kdir/rust" ]]; then
	export RXE_METADATA=$metadata
fi

"${MAKE:-make}" -C "$kdir" --no-print-directory M="$PWD" "$@" modules || fail
