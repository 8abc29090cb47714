#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the released packages in a copy of the clean root, and then the new ones. It runs outside
# a guest, where DKMS is many times quicker, and loads nothing. upgrade.sh goes on in guests.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"
export DEBIAN_FRONTEND=noninteractive
apt=(apt-get --yes --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Options::=--force-unsafe-io)
newest=$(linux-version list | linux-version sort | tail -n 1)

released_packages() {
	"${apt[@]}" update
	"${apt[@]}" install "$job"/released/*.deb
	dkms status | grep '^rdma-rxe/.*: installed'
	mkdir /opt/released
	cp /usr/bin/rxedv /opt/released
	cc /usr/share/doc/librxedv-dev/examples/placement.c -o /opt/released/placement -lrxedv -libverbs
}

new_packages() {
	"${apt[@]}" install "$job"/new/*.deb 2>&1 | tee /tmp/output
	version=$(dpkg-query --show --showformat='${Version}' rdma-rxe-dkms)
	built_for_every_kernel
	[[ $(dkms status | cut -d, -f1 | sort -u) == "rdma-rxe/$version" && $(</tmp/output) != *"left without"* ]]
}

# Installs a package with the folder of the kernel $1, whose headers are a changed copy of the
# newest's. Prints what the driver's package says then, and removes it.
staged_kernel() {
	local root=/tmp/staged-$1
	mkdir -p "$root"/{DEBIAN,"usr/lib/modules/$1/kernel",usr/src}
	printf '%s\n' 'Package: staged' 'Version: 1' 'Architecture: all' 'Maintainer: none' \
		'Description: a kernel' >"$root/DEBIAN/control"
	cp -a "/usr/src/linux-headers-$newest" "$root/usr/src/linux-headers-$1"
	ln -s "/usr/src/linux-headers-$1" "$root/usr/lib/modules/$1/build"
	echo "#define UTS_RELEASE \"$1\"" >"$root/usr/src/linux-headers-$1/include/generated/utsrelease.h"
	# No source has this version, so a build fails.
	sed -i 's/ Debian .*"/ Debian 99.1-1"/' "$root/usr/src/linux-headers-$1/include/generated/package.h"
	printf '#!/bin/sh\nexec /etc/kernel/postinst.d/dkms %s\n' "$1" | install /dev/stdin "$root/DEBIAN/postinst"
	dpkg-deb --build -Znone "$root" >&2
	dpkg --install "$root.deb" &>/tmp/output || { cat /tmp/output >&2 && return 1; }
	dpkg --purge staged >&2
	grep ^rdma_rxe: /tmp/output
}

older_kernel() {
	said=$(staged_kernel 6.12.1)
	[[ $said == "rdma_rxe: Linux 6.12.1 is left without the Rust driver."*"not supported"* ]]
	[[ $said != *$'\n'* ]]
}

newer_kernel() {
	said=$(staged_kernel 99.1.0)
	[[ $said == *"Trying anyway."$'\n'"rdma_rxe: Linux 99.1.0 is left without"*make.log. ]]
	grep -F linux-source-99.1 /var/lib/dkms/rdma-rxe/*/build/make.log
}

step released_packages
step new_packages
step older_kernel
step newer_kernel
