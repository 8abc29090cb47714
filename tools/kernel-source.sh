#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Copies some of the source of the kernel whose headers are $1 to the folder $2. Further arguments
# name the files and folders. They come from the source tree $KSOURCE, or from Debian's package.
set -euo pipefail
# shellcheck source=tools/refuse.sh
source "${0%/*}/refuse.sh"
headers=$1 target=$2
shift 2

if [[ ${KSOURCE:-} ]]; then
	[[ -d $KSOURCE/rust/kernel ]] ||
		refuse "$KSOURCE holds no kernel source" "Set KSOURCE to the top folder of this kernel's"
	tar --create --directory "$KSOURCE" "$@" | tar --extract --no-same-owner --directory "$target"
	exit
fi

version=$(sed -n 's/.*LINUX_PACKAGE_ID " Debian \(.*\)"/\1/p' "$headers/include/generated/package.h" 2>/dev/null) || true
[[ $version =~ ^[0-9]+\.[0-9]+ ]] ||
	refuse "$headers lacks the kernel's Rust metadata" "Set KSOURCE to that kernel's source tree"
package=linux-source-${BASH_REMATCH[0]}
archive=/usr/src/$package.tar.xz

unpack() {
	echo "Unpacking part of $package $version" >&2
	xz --decompress --threads=0 |
		tar --extract --no-same-owner --directory "$target" --strip-components=1 "${@/#/$package/}"
}

if [[ -f $archive && $(dpkg-query --show --showformat='${Version}' "$package" 2>&1) == "$version" ]]; then
	unpack "$@" <"$archive"
	exit
fi

# Only one version of the package can be installed, and it is often newer than the signed kernel.
echo "Fetching $package $version" >&2
cd "$target"
apt-get download --quiet "$package=$version" &>download.log ||
	refuse "apt cannot fetch $package $version, this kernel's source" \
		"Run 'apt update' and try again, move to a kernel whose source apt has, or set KSOURCE"
dpkg-deb --fsys-tarfile "$package"_*.deb | tar --extract --to-stdout ".$archive" | unpack "$@"
rm "$package"_*.deb download.log
