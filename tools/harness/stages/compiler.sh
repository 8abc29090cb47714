#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes /kernel/compiler/rustc and clippy-driver, in the version that the kernel's configuration
# names. If $NEWEST is set, they are the archive's newest instead.
set -euo pipefail
place=/kernel/compiler
config=/kernel/packages/usr/src/linux-headers-$(</kernel/release)/.config
wanted=$(sed -n 's/^CONFIG_RUSTC_VERSION_TEXT="\(.*\)"/\1/p' "$config")

rm -rf $place
mkdir $place
if [[ ! ${NEWEST:-} && $(rustc --version) == "$wanted" ]]; then
	ln -s /usr/bin/{rustc,clippy-driver} $place
	exit
fi

# shellcheck source=tools/harness/stages/archive.sh
source "${0%/*}/archive.sh"
read -r _ number _ <<<"$wanted"
version=$(versions rustc | awk -v start="$number+" 'ENVIRON["NEWEST"] || index($0, start) == 1' | tail -n 1)
if [[ ! $version ]]; then
	echo "Debian's archive no longer has $wanted, which built Linux $(</kernel/release)"
	exit 1
fi
apt-get "${options[@]}" install --yes --download-only --no-install-recommends --reinstall \
	--target-release trixie-backports {rustc,rust-src,rust-clippy,libstd-rust-dev}="$version"
unpack $place archives/*.deb
rm -r /kernel/download

for tool in rustc clippy-driver; do
	cat >$place/$tool <<-EOF
		#!/bin/sh
		here=\${0%/*}
		LD_LIBRARY_PATH=\$here/usr/lib/x86_64-linux-gnu exec \$here/usr/bin/$tool "\$@"
	EOF
	chmod +x $place/$tool
done
found=$($place/rustc --version)
if [[ ! ${NEWEST:-} && $found != "$wanted" ]]; then
	echo "Linux $(</kernel/release) was built by $wanted, but the archive has $found"
	exit 1
fi
