#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Creates the folder $1, which is named after a Debian release, with that release's essential
# packages and rdma-core's libraries and test programs. Runs on the host.
set -euo pipefail
root=$1

rm -rf --one-file-system "$root"
# A mount namespace takes mmdebstrap's mounts with it, however it ends.
unshare --mount mmdebstrap --verbose --variant=essential \
	--include=ibverbs-providers,ibverbs-utils,rdmacm-utils "${root##*/}" "$root"
