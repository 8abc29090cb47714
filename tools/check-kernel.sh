#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Says in one line why the module cannot be built against the kernel build folder $1, if so, or
# warns that it may not be. $2 may give the kernel's release, in case there is no such folder.
set -eu
# shellcheck source=tools/kernel.sh
source "${0%/*}/kernel.sh"
kdir=$1 release=${2:-}
rustc=${RUSTC:-rustc}
stock="Debian 13 has one in backports"

[[ $PWD != *[[:space:]:]* ]] ||
	refuse "Kbuild cannot work in $PWD, a path with a space or a colon" "Move this folder"
[[ ! -f $kdir/include/config/auto.conf ]] || release=$(kernel_release "$kdir")
[[ ! $release ]] || is_supported "$release" || is_newer "$release" ||
	refuse "Linux $release is not supported" "Boot a $supported kernel or set KDIR to one; $stock"
[[ -f $kdir/include/config/auto.conf ]] ||
	refuse "$kdir holds no kernel headers" \
		"Install those of a $supported kernel or set KDIR; 'make demo' needs no particular kernel"

config() { sed -n "s/^CONFIG_$1=//p" "$kdir/include/config/auto.conf" | tr -d '"'; }
[[ $(config RUST) ]] ||
	refuse "Linux $release was built without Rust" "Use a kernel with CONFIG_RUST=y; $stock"

missing=
for option in MODULES 64BIT MMU MMU_NOTIFIER INET IPV6 NETFILTER NET_UDP_TUNNEL CRC32 \
	INFINIBAND INFINIBAND_USER_ACCESS INFINIBAND_USER_MEM INFINIBAND_VIRT_DMA; do
	[[ $(config $option) ]] || missing+=" CONFIG_$option"
done
[[ ! $missing ]] || refuse "Linux $release lacks$missing" "Use a kernel that has this enabled; $stock"
[[ $(config RDMA_RXE) != y ]] ||
	refuse "Linux $release has the C driver built in" "Use a kernel with CONFIG_RDMA_RXE=m or without it"

# Symbol names and crate metadata depend on the very build of the compiler.
wanted=$(config RUSTC_VERSION_TEXT)
found=$("$rustc" --version 2>/dev/null) || found="not installed"
if [[ $found != "$wanted" ]]; then
	remedy="Install that compiler, or set RUSTC to it"
	# Ubuntu has several, as rustc-1.93.
	for other in /usr/bin/rustc-[0-9]* /usr/bin/rustc; do
		[[ $("$other" --version 2>&1) != "$wanted" ]] || remedy="Run make with RUSTC=$other"
	done
	refuse "Linux $release needs $wanted, but '$rustc' is $found" "$remedy"
fi
command -v "${BINDGEN:-bindgen}" >/dev/null ||
	refuse "bindgen is missing" "Install it, or set BINDGEN to it"

# For Debian's kernels, and for any other given its source, prepare-crates.sh makes the metadata.
if [[ ! $(find_metadata "$kdir") && ! ${KSOURCE:-} ]] &&
	! grep -qs 'LINUX_PACKAGE_ID " Debian ' "$kdir/include/generated/package.h"; then
	case "$(config VERSION_SIGNATURE) $release" in
	Ubuntu*) remedy="Install linux-lib-rust-$release" ;;
	*.fc[0-9]*) remedy="Install kernel-devel-$release, or set KSOURCE to that kernel's source tree" ;;
	*-arch[0-9]*) remedy="Install linux-headers, or set KSOURCE to that kernel's source tree" ;;
	*) remedy="Set KSOURCE to that kernel's source tree" ;;
	esac
	refuse "The headers of Linux $release lack the metadata of its Rust crates" "$remedy"
fi

! is_newer "$release" ||
	echo "rdma_rxe: Linux $release is newer than $supported, which this driver supports. Trying anyway." >&2
