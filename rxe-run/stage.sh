#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the programs, and lays them out in the folder $1 with the kernel and the driver.
# `make rxe-run` has built those two, and runs this in the harness's root.
set -euo pipefail
umask 022
cd "${0%/*}"
staged=$1
kernel=/kernel/native
programs=$CARGO_TARGET_DIR/x86_64-unknown-linux-gnu/release
release=$(<$kernel/include/config/kernel.release)
root=$(mktemp --directory)
modules=$root/lib/modules/$release

cargo build --release --locked

install "$programs/init" "$root/init"
mkdir -p "$modules"
cp /out/module-native/rdma_rxe.ko $kernel/drivers/nvme/*/*.ko "$modules"
strip --strip-debug "$modules"/*.ko
# With these, modprobe knows what is built in.
cp $kernel/modules.builtin{,.modinfo} "$modules"
touch "$modules/modules.order"
depmod --basedir "$root" "$release"

# install replaces a file and does not write to it, so a run that has begun is not disturbed.
install -D "$programs/rxe-run" "$staged/bin/rxe-run"
install -D --strip $kernel/linux "$staged/lib/rxe-run/linux"
(cd "$root" && find . -mindepth 1 | sort | cpio --create --quiet --format=newc --owner=0:0) |
	install --mode=644 /dev/stdin "$staged/lib/rxe-run/initramfs.cpio"
install -D --mode=644 --target-directory="$staged/share/man/man1" man/rxe-run.1

doc=$staged/share/doc/rxe-run
rm -rf "$doc"
install -D --mode=644 --target-directory="$doc" ../COPYING
install -D --mode=644 --target-directory="$doc/kernel" kernel/*
echo "Debian's source of Linux $(</kernel/release), with these patches and options" >"$doc/kernel/README"
# The licences of the crates ask for their notices to go with the programs.
cargo tree --locked --edges=normal,no-proc-macro --prefix=none --no-dedupe |
	grep -v ' (/' | sort -u |
	while read -r name version; do
		echo "==== $name $version"
		find "$CARGO_HOME"/registry/src/*/"$name-${version#v}" -maxdepth 1 -iname 'LICEN[CS]E*' \
			-not -iname '*APACHE*' -exec cat {} +
	done >"$doc/crates.txt"
