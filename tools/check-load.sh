#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Says in one line why the running kernel will not use the module file $1, if so. That is by
# default the one which modprobe finds. Only root can see the kernel's keys.
set -eu
# shellcheck source=tools/refuse.sh
source "${0%/*}/refuse.sh"
PATH=$PATH:/usr/sbin:/sbin
module=${1:-rdma_rxe}
description=$(modinfo --field description "$module")

# Secure Boot takes effect through the one or the other.
if grep -qs '\[\(integrity\|confidentiality\)\]' /sys/kernel/security/lockdown ||
	grep -qsx Y /sys/module/module/parameters/sig_enforce; then
	cause="Secure Boot or lockdown will refuse the module"
	signer=$(modinfo --field signer "$module")
	[[ $signer ]] ||
		refuse "$cause, which is not signed" \
			"Run 'make install SIGN_KEY=file SIGN_CERT=file' with a key that is enrolled"
	certificate=CERTIFICATE
	[[ $signer != DKMS* ]] || certificate=/var/lib/dkms/mok.pub
	grep -qF " $signer: " /proc/keys ||
		refuse "$cause, since the key '$signer' is not enrolled" \
			"Run 'mokutil --import $certificate', reboot and confirm"
fi

[[ -e /sys/module/rdma_rxe ]] || exit 0
remedy="Stop the programs that use it and run 'modprobe -r rdma_rxe', which also deletes its links"
# Only Rust's symbols start with _R.
if grep -q ' _R.*\[rdma_rxe\]$' /proc/kallsyms; then
	[[ $description == *Rust* ]] || refuse "The Rust driver is still loaded" "$remedy"
else
	[[ $description != *Rust* ]] || refuse "The C driver is already loaded" "$remedy"
fi
