#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the programs of requirements.txt in the root's /usr/local.
set -euo pipefail

pip install --break-system-packages --root-user-action=ignore --no-cache-dir --force-reinstall \
	--only-binary=:all: --requirement "${0%/*}/requirements.txt"
