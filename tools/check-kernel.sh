#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Says in one line why the module cannot be built against the kernel build folder $1, if so.
set -eu
# shellcheck source=tools/refuse.sh
source "${0%/*}/refuse.sh"
kdir=$1
series=7.3
rustc=${RUSTC:-rustc}
stock="Debian 13 has one in backports"

[[ $PWD != *[[:space:]:]* ]] ||
	refuse "Kbuild cannot work in $PWD, a path with a space or a colon" "Move this folder"
[[ -f $kdir/include/config/auto.conf ]] ||
	refuse "$kdir holds no kernel headers" \
		"Install those of a $series kernel or set KDIR; 'make demo' needs no particular kernel"

release=$(sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' "$kdir/include/generated/utsrelease.h")
[[ $release == "$series"[!0-9]* ]] ||
	refuse "Linux $release is not supported" "Boot a $series kernel or set KDIR to one; $stock"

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
	[[ $(/usr/bin/rustc --version 2>&1) != "$wanted" ]] || remedy="Run make with RUSTC=/usr/bin/rustc"
	refuse "Linux $release needs $wanted, but '$rustc' is $found" "$remedy"
fi
command -v "${BINDGEN:-bindgen}" >/dev/null ||
	refuse "bindgen is missing" "Install it, or set BINDGEN to it"
