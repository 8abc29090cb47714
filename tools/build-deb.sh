#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the Debian packages from a copy of the checkout, and from the built rxe-run in the folder $1.
# If lintian finds no error in them, they take the place of whatever is in build/deb.
set -euo pipefail
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

mkdir "$work/source"
tar --create --exclude-vcs --exclude={build,target} . | tar --extract --directory "$work/source"
cp .gitignore "$work/source"
DEB_BUILD_OPTIONS=noautodbgsym RXE_RUN_STAGED=$1 env --chdir="$work/source" \
	dpkg-buildpackage --build=binary --build-profiles=pkg.rdma-rxe.rxe-run --no-sign
lintian --fail-on error "$work"/*.changes

rm -rf build/deb
install -D --mode=644 --target-directory=build/deb "$work"/*.deb
