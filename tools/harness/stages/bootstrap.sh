#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Creates a minimal Debian 13 system, with backports, in the folder $1. Runs on the host.
set -euo pipefail
root=$1

rm -rf --one-file-system "$root"
# A mount namespace takes mmdebstrap's mounts with it, however it ends.
unshare --mount mmdebstrap --verbose --variant=apt trixie "$root"

sources=$root/etc/apt/sources.list
backports=$(grep -m1 ' trixie ' "$sources")
echo "${backports/ trixie / trixie-backports }" >>"$sources"

# Packages must not start their daemons.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"

mkdir "$root"/{src,out,kernel,images,cargo}
touch "$root"/etc/{hosts,resolv.conf}
