#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Gives the clean root Debian's signed kernel, and what the driver's package depends on. A guest
# has no network to fetch that from, and would take long to unpack it.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt=(apt-get --yes --no-install-recommends -o Acquire::Retries=3 -o Acquire::Languages=none
	-o Dpkg::Options::=--force-unsafe-io)

echo MODULES=list >/etc/initramfs-tools/conf.d/modules
printf '%s\n' virtio_pci virtio_blk ext4 >/etc/initramfs-tools/modules

"${apt[@]}" update
"${apt[@]}" install -t trixie-backports linux-image-amd64 linux-headers-amd64
depends=$(sed -n '/^Package: rdma-rxe-dkms/,/^$/s/^Depends: [^,]*,//p' debian/control)
"${apt[@]}" satisfy "dkms, $depends"
"${apt[@]}" clean

# An archive with the source of this kernel, which need not be the version that apt installed.
version=$(dpkg-query --show --showformat='${Version}' linux-image-amd64)
rm -rf /srv/archive
mkdir /srv/archive
cd /srv/archive
"${apt[@]}" -o APT::Sandbox::User=root download "linux-source-7.3=$version"
dpkg-scanpackages . >Packages
