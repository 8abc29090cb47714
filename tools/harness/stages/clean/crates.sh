#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Does the first step of `make` in a clone, which takes an emulated guest over an hour, and leaves
# the result in /srv/crates.
set -euo pipefail
build=/root/rdma-rxe/build/kernel
newest=$(linux-version list | linux-version sort | tail -n 1)

rm -rf /srv/crates /srv/library /root/rdma-rxe
tools/prepare-crates.sh "/lib/modules/$newest/build" $build -j"$(nproc)"
mv $build /srv/crates
# A guest has no network to fetch the library's crates from, and would be slow to compile them.
CARGO_HOME=/root/.cargo make -C librxedv O=/srv/library
rm -r /root/rdma-rxe
