#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the headers of Debian's arm64 kernel with 16 KiB pages, and unpacks that kernel in
# /kernel. It has the version of the x86-64 one, whose source it shares.
set -euo pipefail
stock=$(</run/stock/release)
release=${stock%-amd64}-arm64-16k
version=$(sed 's/.* Debian \(.*\)"/\1/' "/run/stock/packages/usr/src/linux-headers-$stock/include/generated/package.h")

rm -rf /kernel/packages
mkdir /kernel/packages
cd /tmp
apt=(apt-get -o Acquire::Retries=3 -o Acquire::Languages=none -o APT::Architectures::=arm64 -o APT::Sandbox::User=root)
"${apt[@]}" update --error-on=any
"${apt[@]}" install --yes --no-install-recommends {"linux-headers-${stock%-amd64}-common","linux-kbuild-${stock%-amd64}"}"=$version"
"${apt[@]}" download linux-{headers,base,binary-unsigned,modules}-"$release:arm64=$version"

for package in *.deb; do
	echo "Unpacking $package"
	dpkg-deb --extract "$package" /kernel/packages
done
rm -rf "/usr/src/linux-headers-$release"
mv "/kernel/packages/usr/src/linux-headers-$release" /usr/src
echo "$release" >/kernel/release
