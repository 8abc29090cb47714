# SPDX-License-Identifier: GPL-2.0
#
# Commands for people; `make help` lists them. The kernel's build system reads Kbuild instead.

KDIR ?= /lib/modules/$(shell uname -r)/build

# Settings reach the harness through the environment, so that neither make nor a shell takes
# their text for code. Only the command line sets them: names like CPUS are common.
settings := T DRIVER KERNEL JOBS RUN CPUS MEMORY ICOUNT SHARE SECONDS
unexport $(settings)
given := $(foreach s,$(settings),$(if $(and $(filter command,$(origin $s)),$(value $s)),$s))
$(foreach s,$(given),$(eval export RXE_SET_$s := $$(value $s)))
option = $(if $(filter $2,$(given)),--$1="$$RXE_SET_$2")

harness := PYTHONPATH=tools python3 -B -m harness
options := $(call option,match,T) $(call option,driver,DRIVER) $(call option,run,RUN) \
	$(call option,cpus,CPUS) $(call option,memory,MEMORY) $(call option,icount,ICOUNT) \
	$(call option,share,SHARE) $(call option,jobs,JOBS) $(call option,kernel,KERNEL) \
	$(call option,seconds,SECONDS)

harness-targets := setup module test test-long test-install format shell demo bench fuzz coverage \
	deb rxe-run test-rustc rustdoc rust-analyzer
kernel-tests := test-debug test-in-tree test-arm64
.PHONY: modules library install install-module install-library install-links uninstall \
	uninstall-module uninstall-library uninstall-links clean help python \
	$(harness-targets) $(kernel-tests)

export RXE_KDIR := $(KDIR)
# Kbuild takes these from its command line only.
tools := $(foreach tool,RUSTC BINDGEN,$(if $($(tool)),$(tool)="$$$(tool)"))

modules:
	@MAKE='$(MAKE)' tools/build-module.sh "$$RXE_KDIR" $(tools)

library:
	@$(MAKE) -C librxedv --no-print-directory

install: install-module install-library install-links

uninstall: uninstall-module uninstall-library uninstall-links

install-module: modules
	@tools/install-module.sh install "$$RXE_KDIR"

uninstall-module:
	@tools/install-module.sh uninstall

install-library uninstall-library: %-library:
	@$(MAKE) -C librxedv --no-print-directory $*
	@[ -n "$$DESTDIR" ] || [ ! -w /etc/ld.so.cache ] || /sbin/ldconfig

install-links uninstall-links: %-links:
	@$(MAKE) -C links --no-print-directory $*
	@[ -n "$$DESTDIR" ] || [ ! -w /run/systemd/system ] || \
		{ systemctl daemon-reload && udevadm control --reload; }

$(kernel-tests): test-%: python
	@$(harness) test --kernel=$* $(options) --match="guest/$${RXE_SET_T#guest/}"

$(harness-targets): python
	@$(harness) $@ $(options)

clean:
	@rm -rf build librxedv/build rust-project.json
	@if [ -e modules.order ] || [ -n "$$(find drivers rust -name '.*.cmd')" ]; then \
		$(MAKE) -C "$$RXE_KDIR" M="$$PWD" clean; fi
	@if command -v python3 >/dev/null; then $(harness) clean; fi

python:
	@command -v python3 >/dev/null || { sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update && $$sudo apt-get install -y --no-install-recommends python3; }

define help
make             Build rdma_rxe.ko for the running kernel, or for KDIR=folder
make library     Build librxedv and the rxedv command
make install     Install both, and rxe-links, which makes devices at boot
                   install-module, install-library and install-links do one each
                   PREFIX=/usr/local  DESTDIR=folder  SIGN_KEY=file SIGN_CERT=file
make uninstall   Remove them, which brings the kernel's C driver back
make deb         Build the Debian packages in build/deb
make rxe-run     Build build/rxe-run.tar.xz: the driver for machines that cannot load it
make demo        Load the driver in a guest and move data with it
make test        Run the tests and linters
                   T=text       only those whose name has it, as in T=rping or T=lint
                   DRIVER=c     run the guest tests on the kernel's C driver
                   KERNEL=native  run the guest tests under rxe-run, which is quicker
                   KERNEL=7.2   or on another series; rt and cloud are Debian's flavours
                   JOBS=1       run that many groups of guest tests at once
make test-long   Run the slow guest tests that make test leaves out; same settings
make test-debug  Run the guest tests under KASAN, lockdep, kmemleak and kCFI; same settings
make test-arm64  Run guest tests on arm64 with 16 KiB pages; T=text chooses others
make test-in-tree  The same for the module as built inside the kernel's source tree
make test-rustc  Compile the module with the newest rustc of backports; a warning fails
make test-install  Install from the packages and from a clone, in clean guests
                   T=packages  T=upgrade  T=clone  T=demo
make shell       Open a guest with the driver loaded
                   RUN=command  run that instead of a shell
                   SECONDS=3600 and give up on it after that long
                   SHARE=folder show that folder as /share
                   DRIVER=c  CPUS=2  MEMORY=2048 (MiB)  ICOUNT=1 (instruction clock)
make bench       Measure this driver, the C driver and TCP
                   T=text       only the rows whose name has it
                   T=gate       only the hostile situations; fails if we are behind in one
                   DRIVER=rust  only that driver, rust or c
make fuzz        Fuzz the parsers and the protocol machines
                   T=text       only the targets whose name has it
                   SECONDS=60   for that long each
make coverage    Report how many of the protocol core's lines the host tests and fuzzing reach
make module      Build rdma_rxe.ko for the guests' kernel
                   KERNEL=7.2, rt, cloud, arm64, debug, in-tree or native; also for make shell
make rustdoc     Build the documentation of the module's crates
make rust-analyzer  Write rust-project.json for an editor
make format      Format the Rust and Python sources
make setup       Fill the cache now; the other commands do so as they need it
make clean       Remove what was built from this checkout

The cache is ~/.cache/rdma-rxe, or RXE_CACHE in the environment.
RXE_KO=file in the environment gives guests that module instead of building one.
endef

help:
	@:$(info $(help))
