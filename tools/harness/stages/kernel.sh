#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unpacks the newest 7.3 kernel of Debian's backports, and its source, in /kernel.
set -euo pipefail
series=7.3

find /kernel -mindepth 1 -delete
mkdir -p /kernel/{download/lists/partial,packages,source}
cd /kernel/download

# The root's package lists may name a version that the archive has since dropped.
options=(-o Acquire::Retries=3 -o Acquire::Languages=none -o "Dir::State::Lists=$PWD/lists"
	-o "Dir::Cache=$PWD" -o "APT::Sandbox::User=root")
apt-get "${options[@]}" update --error-on=any
version=$(apt-cache "${options[@]}" show --no-all-versions "linux-source-$series" | sed -n 's/^Version: //p')
release=${version%-*}+deb13-amd64
apt-get "${options[@]}" download "linux-source-$series=$version" \
	linux-{headers,base,binary-unsigned,modules}-"$release=$version"

for package in *.deb; do
	echo "Unpacking $package"
	dpkg-deb --extract "$package" ../packages
done
echo "Unpacking the source"
archive=../packages/usr/src/linux-source-$series.tar.xz
tar --extract --no-same-owner --file "$archive" --directory ../source --strip-components 1
rm -r "$archive" /kernel/download
echo "$release" >/kernel/release
