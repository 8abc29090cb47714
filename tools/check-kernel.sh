#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Says in one line why the module cannot be built against the kernel build folder $1, if so.
set -eu
kdir=$1
series=7.3

refuse() {
	echo "Cannot build: $1. \`make demo\` needs no particular kernel." >&2
	exit 1
}

[[ $PWD != *[[:space:]:]* ]] || refuse "Kbuild cannot work in $PWD, a path with a space or a colon"
[[ -f $kdir/include/config/auto.conf ]] ||
	refuse "$kdir is not a prepared kernel build folder; set KDIR to one of Linux $series"

release=$(sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' "$kdir/include/generated/utsrelease.h")
[[ $release == "$series".* ]] || refuse "the kernel is Linux $release, and the driver needs $series"

config() { sed -n "s/^CONFIG_$1=//p" "$kdir/include/config/auto.conf" | tr -d '"'; }
for option in MODULES RUST 64BIT INET IPV6 NETFILTER NET_UDP_TUNNEL CRC32 \
	INFINIBAND INFINIBAND_USER_MEM INFINIBAND_VIRT_DMA; do
	[[ $(config $option) ]] || refuse "Linux $release lacks CONFIG_$option"
done

[[ -f $kdir/rust/libkernel.rmeta ]] ||
	refuse "$kdir lacks the kernel's Rust metadata (rust/libkernel.rmeta), as Debian's headers do"
compiler=$(config RUSTC_VERSION_TEXT)
[[ $("${RUSTC:-rustc}" --version 2>&1) == "$compiler" ]] ||
	refuse "Linux $release was built by $compiler, and ${RUSTC:-rustc} is not that compiler"
command -v "${BINDGEN:-bindgen}" >/dev/null || refuse "bindgen is not installed"
