#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unpacks a kernel of Debian's backports, and its source, in /kernel. It is the newest of the first
# of $SERIES that the archive has, in the flavour $FLAVOUR.
set -euo pipefail

find /kernel -mindepth 1 -delete
mkdir -p /kernel/{packages,source}
# shellcheck source=tools/harness/stages/archive.sh
source "${0%/*}/archive.sh"

# shellcheck disable=SC2153 # The stage sets it.
for series in $SERIES; do
	version=$(versions "linux-source-$series" | tail -n 1)
	[[ ! $version ]] || break
done
if [[ ! $version ]]; then
	echo "Debian's backports have none of these series of Linux: $SERIES"
	exit 1
fi
release=${version%-*}+deb13-$FLAVOUR
apt-get "${options[@]}" download "linux-source-$series=$version" \
	linux-{headers,base,binary-unsigned,modules}-"$release=$version"

unpack /kernel/packages ./*.deb
echo "Unpacking the source"
archive=/kernel/packages/usr/src/linux-source-$series.tar.xz
tar --extract --no-same-owner --file "$archive" --directory /kernel/source --strip-components 1
rm -r "$archive" /kernel/download
echo "$release" >/kernel/release
