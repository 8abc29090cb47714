#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Compiles the source package for each kernel of the clean root, as DKMS does, and leaves the
# modules for packages.sh. It runs outside the guest, which would take hours under emulation.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"

compilation() {
	# The kernels' sources come from the guest's own archive.
	mkdir -p /tmp/apt/partial
	export APT_CONFIG=/tmp/apt.conf
	printf '%s "%s";\n' Dir::Etc::SourceList /srv/archive/sources.list Dir::Etc::SourceParts - \
		Dir::State::Lists /tmp/apt Dir::Cache /tmp/apt APT::Sandbox::User root >$APT_CONFIG
	apt-get update

	for release in $(linux-version list); do
		dpkg-deb --extract "$job"/build/deb/rdma-rxe-dkms_*.deb "/tmp/$release"
		cd "/tmp/$release"/usr/src/rdma-rxe-*
		make -j"$(nproc)" KDIR="/lib/modules/$release/build" RUSTC=/usr/bin/rustc
		cp rdma_rxe.ko "$job/$release.ko"
	done
}

step compilation
