# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced by the scripts that build and install the module.

# Ends the script with one line: the cause $1, and the remedy $2.
refuse() {
	printf 'rdma_rxe: %s. %s.\n' "$1" "$2" >&2
	exit 1
}
