#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes the arm64 guests' root.img. The host cannot run the packages' scripts, so this does the
# little of their work that the tests need.
set -euo pipefail
root=/images/root
packages=$(sed 's/#.*//' "${0%/*}/guest.txt" | xargs)

rm -rf "$root"
mmdebstrap --verbose --mode=chrootless --variant=extract --architectures=arm64 --skip=check/chrootless \
	--include="?essential" --include="$packages" trixie "$root" </etc/apt/sources.list
mkdir -p "$root"/{src,kernel,etc/modprobe.d}
cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
ln -s mawk "$root/usr/bin/awk"
ln -s gcc "$root/usr/bin/cc"
ln -s socat1 "$root/usr/bin/socat" 2>/dev/null || true
python3 -m compileall -qq -j0 -s "$root" -p / "$root"/usr/lib/python3* || true

cp "$root/usr/bin/busybox" /images
mkfs.erofs --quiet -x-1 --exclude-path=usr/share/{locale,man} --exclude-path=var/{cache/apt,lib/apt} \
	/images/root.new "$root"
chmod a+r /images/root.new
mv /images/root.{new,img}
rm -rf "$root"
