# SPDX-License-Identifier: GPL-2.0
#
# Builds librxedv and the rxedv command in O. It takes cargo, bindgen and libibverbs' headers.

O ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
soname := librxedv.so.$(firstword $(subst ., ,$(version)))
file := librxedv.so.$(version)
sources := $(wildcard Cargo.* build.rs src/*.* src/*/*.* command/*.*) ../include/rxedv.h \
	../include/uapi/rdma/rxedv_user_ioctl.h
options := --release --locked --target-dir $O/cargo

.PHONY: all install uninstall clean
all: $O/$(file) $O/rxedv

# One recipe makes both, since two runs of cargo would wait for each other.
$O/$(file) $O/rxedv &: $(sources)
	$(CARGO) rustc $(options) --package rxedv --crate-type cdylib -- -Clink-arg=-Wl,-soname,$(soname)
	cp $O/cargo/release/librxedv.so $O/$(file)
	$(CARGO) build $(options) --package rxedv-command
	cp $O/cargo/release/rxedv $O/rxedv
	for shell in bash fish zsh; do $O/rxedv completions $$shell >$O/rxedv.$$shell || exit; done

# The folders reach the shell through the environment, so that their names stay text.
export DESTDIR PREFIX LIBDIR
prefix := "$$DESTDIR$$PREFIX"
libdir := "$$DESTDIR$$LIBDIR"

# The functions that a page of section 3 describes.
names = $(shell sed -n '/^\.SH NAME/{n;s/ \\-.*//;s/,//g;p}' $1)
pages := $(wildcard man/*.3)
# Where each shell looks for completions, under share/.
bash := bash-completion/completions/rxedv
fish := fish/vendor_completions.d/rxedv.fish
zsh := zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_rxedv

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
	$(foreach name,bash fish zsh,install -Dm644 $O/rxedv.$(name) $(prefix)/share/$($(name)) &&) :
	install -Dm644 man/rxedv.1 -t $(prefix)/share/man/man1
	install -Dm644 man/rxedv.7 -t $(prefix)/share/man/man7
	install -Dm644 $(pages) -t $(prefix)/share/man/man3
	cd $(prefix)/share/man/man3 $(foreach page,$(pages),$(foreach name,$(call names,$(page)), \
		$(if $(filter man/$(name).3,$(page)),,&& ln -sf $(notdir $(page)) $(name).3)))

uninstall:
	rm -f $(addprefix $(libdir)/,$(file) $(soname) librxedv.so pkgconfig/librxedv.pc)
	rm -f $(addprefix $(prefix)/,bin/rxedv include/rxedv.h include/rdma/rxedv_user_ioctl.h)
	rm -f $(addprefix $(prefix)/share/,$(bash) $(fish) $(zsh))
	rm -f $(addprefix $(prefix)/share/man/,man1/rxedv.1 man7/rxedv.7 \
		$(patsubst %,man3/%.3,$(foreach page,$(pages),$(call names,$(page)))))

clean:
	rm -rf $(addprefix $O/,cargo $(file) rxedv rxedv.bash rxedv.fish rxedv.zsh)
