#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unpacks uDAPL in /images/dapl. Debian 12 was the last to have it, and its build runs on 13.
set -euo pipefail

mkdir -p /tmp/apt/lists/partial
cd /tmp/apt
grep -m1 ' trixie ' /etc/apt/sources.list | sed 's/ trixie / bookworm /' >sources.list
options=(-o Acquire::Retries=3 -o Acquire::Languages=none -o "Dir::State::Lists=$PWD/lists"
	-o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=root")
apt-get "${options[@]}" update --error-on=any
apt-get "${options[@]}" download dapl2-utils libdapl2 libdapl-dev

rm -rf /images/dapl
for package in *.deb; do
	dpkg-deb --extract "$package" /images/dapl
done
rm -r /images/dapl/usr/share
find /images/dapl -name '*.a' -delete
