#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the debug kernel in /kernel/debug. What an earlier run has compiled is used again.
set -euo pipefail
wanted=$PWD/${0%/*}/debug.config
make=(make -C /kernel/source -j"$(nproc)" O=/kernel/debug LLVM=1)

# Lockdep takes the handler mutexes of all rdma_cm IDs for one. The NVMe target and RDS hold those
# of two, so it would report a deadlock, on any device, and then check nothing more.
cma=/kernel/source/drivers/infiniband/core/cma.c
exempt='lockdep_set_novalidate_class(&id_priv->handler_mutex);'
grep -qF "$exempt" $cma || sed -i "/mutex_init(&id_priv->handler_mutex);/a $exempt" $cma
grep -qF "$exempt" $cma

"${make[@]}" KCONFIG_ALLCONFIG="$wanted" allnoconfig
if grep ^CONFIG_ "$wanted" | grep -vxFf /kernel/debug/.config; then
	echo "The kernel did not take the options above"
	exit 1
fi
"${make[@]}" vmlinux modules
