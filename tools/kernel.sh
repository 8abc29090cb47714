# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced by the scripts that ask what kind of kernel a build folder belongs to.
# shellcheck source=tools/refuse.sh
source "${BASH_SOURCE[0]%/*}/refuse.sh"

mapfile -t series < <(grep '^[0-9]' "${BASH_SOURCE[0]%/*}/series.txt")
# For messages, as in "7.2 or 7.3".
supported=${series[*]}
supported=${supported// / or }

kernel_release() {
	sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' "$1/include/generated/utsrelease.h"
}

# Whether the release $1 is of a supported series.
is_supported() {
	[[ $1 =~ ^[0-9]+\.[0-9]+ && " ${series[*]} " == *" ${BASH_REMATCH[0]} "* ]]
}

# Whether the release $1 is of a later series than all that are supported.
is_newer() {
	! is_supported "$1" && printf '%s\n' "${series[-1]}" "$1" | sort --check=quiet --version-sort
}

# Prints the folder with the metadata of the kernel's Rust crates, if the headers $1 come with one.
# Fedora and Arch put it among the headers. Ubuntu puts it beside them, and its link can be wrong.
find_metadata() {
	local folder
	for folder in "$1/rust" "$(realpath "$1/..")/linux-lib-rust-$(kernel_release "$1")/rust"; do
		if [[ -f $folder/libkernel.rmeta ]]; then
			echo "$folder"
			return
		fi
	done
}
