#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Gives the clean root Debian's newest signed kernel of each of $SERIES that the archive has, and
# what the driver's package depends on. A guest has no network to fetch that from, and would take
# long to unpack it.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt=(apt-get --yes --no-install-recommends -o Acquire::Retries=3 -o Acquire::Languages=none
	-o Dpkg::Options::=--force-unsafe-io -o APT::Sandbox::User=root)

echo MODULES=list >/etc/initramfs-tools/conf.d/modules
printf '%s\n' virtio_pci virtio_blk ext4 >/etc/initramfs-tools/modules

"${apt[@]}" update
"${apt[@]}" purge '?and(?installed,?name("^linux-(image|binary|modules|headers)-[0-9]"))'
depends=$(sed -n '/^Package: rdma-rxe-dkms/,/^$/s/^Depends: [^,]*,//p' debian/control)
"${apt[@]}" satisfy "dkms, $depends"

# This archive holds the kernels' sources.
rm -rf /srv/archive
mkdir /srv/archive
cd /srv/archive
# shellcheck disable=SC2153 # The stage sets it.
for series in $SERIES; do
	image=$(apt-cache pkgnames "linux-image-$series." | sed -n '/+deb13-amd64$/p' | sort -V | tail -n 1)
	[[ $image ]] || continue
	"${apt[@]}" install -t trixie-backports "$image" "${image/image/headers}"
	"${apt[@]}" download "linux-source-$series=$(dpkg-query --show --showformat='${Version}' "$image")"
done
dpkg-scanpackages . >Packages
"${apt[@]}" clean
