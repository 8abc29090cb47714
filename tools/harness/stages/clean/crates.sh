#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Does the first step of `make` in a clone, which takes an emulated guest half an hour, and leaves
# the result in /srv/crates. The test of the packages lets a guest do it.
set -euo pipefail
build=/root/rdma-rxe/build/kernel
# With this version installed the build uses it. The guest is left with apt's own choice.
apt=(apt-get --yes --allow-downgrades --no-install-recommends -o Acquire::Retries=3)
before=$(dpkg-query --show --showformat='${Version}' linux-source-7.3)
"${apt[@]}" install /srv/archive/linux-source-*.deb

rm -rf /srv/crates /srv/library /root/rdma-rxe
tools/prepare-crates.sh /lib/modules/*/build $build -j"$(nproc)"
mv $build /srv/crates
# A guest has no network to fetch the library's crates from, and would be slow to compile them.
CARGO_HOME=/root/.cargo make -C librxedv O=/srv/library
rm -r /root/rdma-rxe
"${apt[@]}" install "linux-source-7.3=$before"
"${apt[@]}" clean
