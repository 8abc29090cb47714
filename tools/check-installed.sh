#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run by the package, whose version is $1, when it or a kernel has been installed. Tries the builds
# that DKMS has skipped, and says in one line for each kernel why it is left without this driver.
set -u
# shellcheck source=tools/kernel.sh
source "${0%/*}/kernel.sh"
package=rdma-rxe/$1
export RUSTC=/usr/bin/rustc
cd / || exit

for folder in /lib/modules/*/kernel; do
	[[ -d $folder ]] || continue
	folder=${folder%/*}
	release=${folder##*/}
	[[ $(dkms status "$package" -k "$release") != *": installed"* ]] || continue

	if cause=$("${0%/*}/check-kernel.sh" "$folder/build" "$release" 2>&1); then
		[[ ! $cause ]] || echo "$cause" >&2
		RXE_TRY_ANY_KERNEL=1 dkms install "$package" -k "$release" &>/dev/null && continue
		cause="The build failed. See /var/lib/dkms/$package/build/make.log."
	fi
	echo "rdma_rxe: Linux $release is left without the Rust driver. ${cause#rdma_rxe: }" >&2
done
