#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes $2 a kernel build folder that has all of the headers $1, and the metadata of the kernel's
# Rust crates as well. The kernel's own source, configuration and compiler reproduce that, and
# modpost checks each symbol that a module takes from it. Further arguments are for Kbuild.
set -euo pipefail
# shellcheck source=tools/refuse.sh
source "${0%/*}/refuse.sh"
rustc=${RUSTC:-rustc}
headers=$(realpath "$1")
build=$(realpath --canonicalize-missing "$2")
shift 2

stamp=$(cat "$headers"/{.config,Module.symvers} "$0" | sha256sum)$headers:$build
[[ -f $build/stamp && $(<"$build/stamp") == "$stamp" ]] && exit

[[ -f ${RUST_LIB_SRC:-$("$rustc" --print sysroot)/lib/rustlib/src/rust/library}/core/src/lib.rs ]] ||
	refuse "The source of Rust's core library is missing" "Install rust-src"

rm -rf "$build"
mkdir -p "$build"/{scripts,source}
"${0%/*}/kernel-source.sh" "$headers" "$build/source" rust scripts drivers/base/base.h \
	drivers/android/binder/rust_binder{,_events}.h
echo "Preparing the kernel's Rust crates, which its headers lack. This is done once." >&2

# Debian keeps the headers that all flavours share in a folder of their own.
common=$(sed -n 's|^include \(.*\)/Makefile$|\1|p' "$headers/Makefile")
common=${common:-$headers}
# Kbuild finds its source by this file's real path.
cp "$common/Makefile" "$build/source"
ln -s "$common"/{arch,include} "$build/source"
ln -s "$headers"/scripts/* "$build/scripts"
for name in .config .kernelvariables Module.symvers arch include tools vmlinux; do
	[[ ! -e $headers/$name ]] || ln -s "$headers/$name" "$build"
done

# On x86 the compiler's target is a file, which a program of the kernel's writes.
if grep -qx CONFIG_X86=y "$build/.config"; then
	"$rustc" --edition=2021 -o "$build/source/target" "$build/source/scripts/generate_rust_target.rs"
	"$build/source/target" <"$build/include/config/auto.conf" >"$build/scripts/target.json"
fi

# As an external build, this leaves the configuration and the generated headers alone. The object
# files are not used, so they get no optimisation by LLVM, no debugging data and no objtool.
# The include path is for the bindings' <../../drivers>, which the links above would lead astray.
echo 'obj-y := rust/' >"$build/source/Kbuild"
make -C "$build/source" --no-print-directory O="$build" M="$build/source" MO="$build" "$@" \
	RUSTC="$rustc -Cno-prepopulate-passes" KRUSTFLAGS=-Cdebuginfo=0 cmd_objtool= \
	KCPPFLAGS="-I$build/source/rust/bindings" rust/kernel.o
printf 'KBUILD_OUTPUT := %s\ninclude %s/source/Makefile\n' "$build" "$build" >"$build/Makefile"
echo "$stamp" >"$build/stamp"
