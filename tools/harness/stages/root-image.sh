#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes root.img, the guests' read-only root: this root, less what only the host runs.
set -euo pipefail

# Debian compiles Python modules as it installs them, so the image has their .pyc files.
mkdir /run/root
mount --bind / /run/root
mkfs.erofs --quiet -x-1 \
	--exclude-regex='^usr/lib/\(llvm-.*\|rustlib\)$' \
	--exclude-path=usr/{src,share/{locale,man,qemu}} --exclude-path=var/{cache/apt,lib/apt} \
	/images/root.new /run/root
chmod a+r /images/root.new
mv /images/root.{new,img}
