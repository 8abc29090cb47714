# SPDX-License-Identifier: GPL-2.0
#
# Builds librxedv and the rxedv command in O. It takes rustc, bindgen and libibverbs' headers.

O ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
RUSTC ?= rustc
BINDGEN ?= bindgen

version := 1.0.0
soname := librxedv.so.$(firstword $(subst ., ,$(version)))
file := librxedv.so.$(version)
headers := ../include/rxedv.h ../include/uapi/rdma/rxedv_user_ioctl.h

rust = RXEDV_SYS="$(abspath $O)/sys.rs" RXEDV_VERSION=$(version) $(RUSTC) --edition=2021 \
	-Copt-level=s -Cpanic=abort -Cstrip=debuginfo -Dunsafe_op_in_unsafe_fn \
	-Wclippy::undocumented_unsafe_blocks $(RUSTFLAGS)

.PHONY: all install uninstall clean
all: $O/$(file) $O/rxedv

$O/sys.rs: src/sys.h $(headers) Makefile
	mkdir -p $O
	$(BINDGEN) $< -o $@ --rust-target 1.82 --formatter none --with-derive-default \
		--no-prepend-enum-name --no-doc-comments --no-debug '.*' \
		--allowlist-type 'rxedv_.*|verbs_context|ib_uverbs_(attr|ioctl_hdr)|cpu_set_t' \
		--allowlist-type 'uverbs_default_objects|rdma_driver_id|ibv_pci_atomic_op_size' \
		--allowlist-function 'ioctl|__errno_location|ibv_(get|free|open|close)_device.*' \
		--allowlist-var 'E[A-Z]+|SYS_VERBS_IOCTL|UVERBS_ATTR_F_.*' -- -I../include -I../include/uapi

$O/$(file) $O/librxedv.rlib &: $(wildcard src/*.rs) $O/sys.rs
	$(rust) src/lib.rs --crate-name rxedv --crate-type cdylib,rlib --out-dir $O \
		-Clink-arg=-Wl,-soname,$(soname)
	mv $O/librxedv.so $O/$(file)

$O/rxedv: $(wildcard command/*.rs) $O/librxedv.rlib
	$(rust) command/main.rs --extern rxedv=$O/librxedv.rlib -libverbs -o $@

# The folders reach the shell through the environment, so that their names stay text.
export DESTDIR PREFIX LIBDIR
prefix := "$$DESTDIR$$PREFIX"
libdir := "$$DESTDIR$$LIBDIR"

# The functions that a page of section 3 describes.
names = $(shell sed -n '/^\.SH NAME/{n;s/ \\-.*//;s/,//g;p}' $1)
pages := $(wildcard man/*.3)

install: all
	install -D $O/rxedv -t $(prefix)/bin
	install -Dm644 $O/$(file) -t $(libdir)
	ln -sf $(file) $(libdir)/$(soname)
	ln -sf $(soname) $(libdir)/librxedv.so
	install -Dm644 ../include/rxedv.h -t $(prefix)/include
	install -Dm644 ../include/uapi/rdma/rxedv_user_ioctl.h -t $(prefix)/include/rdma
	install -d $(libdir)/pkgconfig
	printf 'prefix=%s\nlibdir=%s\nversion=%s\n' "$$PREFIX" "$$LIBDIR" $(version) | \
		cat - librxedv.pc.in >$(libdir)/pkgconfig/librxedv.pc
	install -Dm644 man/rxedv.1 -t $(prefix)/share/man/man1
	install -Dm644 man/rxedv.7 -t $(prefix)/share/man/man7
	install -Dm644 $(pages) -t $(prefix)/share/man/man3
	cd $(prefix)/share/man/man3 $(foreach page,$(pages),$(foreach name,$(call names,$(page)), \
		$(if $(filter man/$(name).3,$(page)),,&& ln -sf $(notdir $(page)) $(name).3)))

uninstall:
	rm -f $(addprefix $(libdir)/,$(file) $(soname) librxedv.so pkgconfig/librxedv.pc)
	rm -f $(addprefix $(prefix)/,bin/rxedv include/rxedv.h include/rdma/rxedv_user_ioctl.h)
	rm -f $(addprefix $(prefix)/share/man/,man1/rxedv.1 man7/rxedv.7 \
		$(patsubst %,man3/%.3,$(foreach page,$(pages),$(call names,$(page)))))

clean:
	rm -f $(addprefix $O/,sys.rs $(file) librxedv.rlib rxedv)
