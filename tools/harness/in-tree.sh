#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Copies the project into the kernel's source, builds the module there, and checks on the way that
# Kconfig keeps it apart from the C driver. /run/stock has the originals of what this changes.
set -euo pipefail
folder=drivers/infiniband/sw/rxe-rust
make=(make -j"$(nproc)" --no-print-directory O=/kernel/build KERNELRELEASE="$(</kernel/release)"
	RUSTC=/kernel/compiler/rustc)
config=(scripts/config --file /kernel/build/.config)

cd /kernel/source
find drivers/infiniband /kernel/build -mindepth 1 -delete
cp -a /run/stock/source/drivers/infiniband drivers
cp -a /run/stock/build /kernel

mkdir $folder
tar --create --directory /src --exclude-vcs --exclude-from=/src/.gitignore --exclude={build,target} . |
	tar --extract --no-same-owner --directory $folder
sed -i '/sw\/rxe\/Kconfig/a source "drivers/infiniband/sw/rxe-rust/Kconfig"' drivers/infiniband/Kconfig
# shellcheck disable=SC2016 # The variable is make's.
echo 'obj-$(CONFIG_RDMA_RXE_RUST) += rxe-rust/' >>drivers/infiniband/sw/Makefile

"${config[@]}" --module RDMA_RXE --module RDMA_RXE_RUST
"${make[@]}" olddefconfig
if grep ^CONFIG_RDMA_RXE_RUST= /kernel/build/.config; then
	echo "Kconfig allows both drivers at once"
	exit 1
fi

"${config[@]}" --disable RDMA_RXE --module RDMA_RXE_RUST
"${make[@]}" olddefconfig
# The rest of the kernel is not built, so modpost takes its symbols from Debian's list, and there
# is no BTF to add to.
# shellcheck disable=SC2016
"${make[@]}" cmd_modpost='$(MODPOST) $(modpost-args) -i /run/stock/build/Module.symvers' \
	CONFIG_DEBUG_INFO_BTF_MODULES= $folder/rdma_rxe.ko

if [[ $(modinfo --field intree /kernel/build/$folder/rdma_rxe.ko) != Y ]]; then
	echo "The module is not marked as a part of the kernel"
	exit 1
fi
cp /kernel/build/$folder/rdma_rxe.ko /run/output
