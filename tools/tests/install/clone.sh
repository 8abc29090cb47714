#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `make install` from a clone in the clean guest, with the commands of Documentation/install.rst.
# shellcheck source=tools/tests/install/steps.sh
source "${0%/*}/steps.sh"
git config --global safe.directory '*'
git clone --quiet "file://$job/rdma-rxe.git" && cd rdma-rxe || exit

installation() {
	# See stages/clean/crates.sh.
	mkdir build && mv /srv/crates build/kernel
	mv /srv/library librxedv/build
	make
	sudo make install
	[[ ! $(git status --porcelain) ]]
}

our_driver() {
	connect
	runs_on Rust
}

library() {
	library_works librxedv/examples/placement.c
}

links() {
	sudo rdma link delete rxe0
	echo 'eth0 rxe0' | sudo tee -a /etc/rdma/rxe.conf
	sudo systemctl restart rxe-links
	moves_data
}

signing() {
	sudo modprobe -r rdma_rxe
	openssl req -new -x509 -nodes -days 36500 -subj /CN=rdma-rxe -keyout ~/rxe.key -outform DER -out ~/rxe.der
	sudo make install SIGN_KEY=~/rxe.key SIGN_CERT=~/rxe.der
	[[ $(modinfo --field signer rdma_rxe) == rdma-rxe ]]
	sudo modprobe rdma_rxe
	lock_down
	refused "the key 'rdma-rxe' is not enrolled.*mokutil" tools/check-load.sh
}

removal() {
	sudo make uninstall 2>&1 | tee /tmp/output
	grep "The Rust driver is still loaded" /tmp/output
	[[ ! $(find /usr/local /lib/modules/*/ -name '*rxedv*' -o -name '*rxe-link*' -o -name rdma-rxe) ]]
	sudo modprobe -r rdma_rxe
	runs_on C
}

step installation
step our_driver
step library
step links
step signing
step removal
