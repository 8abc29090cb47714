#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs those packages of packages.txt that the root lacks.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

mapfile -t packages < <(sed 's/#.*//' "${0%/*}/packages.txt" | xargs -n1)
apt=(apt-get --yes -o Acquire::Retries=3 -o Acquire::Languages=none -o Dpkg::Options::=--force-unsafe-io)

"${apt[@]}" update
if [[ $(dpkg --audit) || $(ls /var/lib/dpkg/updates) ]]; then
	# What dpkg cannot finish alone after an interruption, apt can.
	dpkg --configure --pending || true
	"${apt[@]}" install --fix-broken --no-install-recommends
fi
"${apt[@]}" install --no-install-recommends --no-upgrade "${packages[@]}"
"${apt[@]}" clean
