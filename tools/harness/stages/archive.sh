# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced by the stages that unpack Debian's packages outside the root. It enters /kernel/download,
# with new package lists: the root's may name a version that the archive has since dropped.

rm -rf /kernel/download
mkdir -p /kernel/download/{archives,lists}/partial
cd /kernel/download || exit
options=(-o Acquire::Retries=3 -o Acquire::Languages=none -o "Dir::State::Lists=$PWD/lists"
	-o "Dir::Cache=$PWD" -o "APT::Sandbox::User=root" -o Debug::NoLocking=1)
apt-get "${options[@]}" update --error-on=any

# Prints the versions of the package $1 that apt may take, from the oldest to the newest. A
# negative priority in the root's /etc/apt/preferences.d hides one.
versions() {
	apt-cache "${options[@]}" policy "?exact-name($1)" |
		awk '/^ (\*\*\*|   ) [^ ]/ && $NF >= 0 { print $(NF - 1) }' | tac
}

# Unpacks in the folder $1 the packages that follow.
unpack() {
	local package
	for package in "${@:2}"; do
		echo "Unpacking ${package##*/}"
		dpkg-deb --extract "$package" "$1"
	done
}
