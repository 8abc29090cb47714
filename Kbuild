# SPDX-License-Identifier: GPL-2.0
#
# One module from four crates. Kbuild compiles each listed .rs file as a crate
# of its own; the libraries leave their metadata in $(obj) for their users.

rxe := drivers/infiniband/sw/rxe

obj-$(if $(KBUILD_EXTMOD),m,$(CONFIG_RDMA_RXE_RUST)) += rdma_rxe.o

helpers := $(addprefix rust/helpers/,base.o net.o rdma.o simd.o trace.o)
rdma_rxe-y := rust/bindings/lib.o rust/lib.o $(rxe)/proto/lib.o $(rxe)/rxe.o $(helpers)

# What rust/compat.rs must know of the kernel. Headers need not come with the
# source of the kernel crate, but its metadata holds the names of its items.
metadata := $(or $(RXE_METADATA),$(objtree)/rust)
probe = $(shell grep -qs $(1) $(metadata)/libkernel.rmeta && echo $(2))
features := $(call probe,SpinLockIrqBackend,has_spinlock_irq) \
	$(call probe,EAFNOSUPPORT,has_network_errors)

ccflags-y := -I$(src)/include $(if $(filter has_spinlock_irq,$(features)),-DHAS_SPINLOCK_IRQ)

# bindgen takes the helpers' prototypes from their definitions.
ccflags-remove-y := -Wmissing-prototypes -Wmissing-declarations

# User-Mode Linux compiles Rust as position-independent code, whose relocations
# its module loader refuses.
rustflags-$(CONFIG_UML) := -Crelocation-model=static -Ccode-model=large

# tools/build-module.sh names the metadata where it is not among the headers.
rustflags-y += $(addprefix -L ,$(RXE_METADATA))

# A panic is a kernel crash, so whatever can panic is refused.
lints := $(addprefix -Dclippy::,unwrap_used expect_used panic unreachable todo \
	unimplemented indexing_slicing string_slice arithmetic_side_effects \
	missing_panics_doc cast_possible_truncation)

crate = --crate-name $(1) --emit=metadata=$(obj)/lib$(1).rmeta
use = -L $(obj) $(foreach name,$(1),--extern $(name)=$(obj)/lib$(name).rmeta)

RUSTFLAGS_rust/bindings/lib.o := $(call crate,rdma_sys)
RUSTFLAGS_rust/lib.o := $(call crate,rdma_kernel) $(call use,rdma_sys) $(lints) \
	$(addprefix --cfg ,$(features))
RUSTFLAGS_$(rxe)/proto/lib.o := $(call crate,roce) $(lints)
RUSTFLAGS_$(rxe)/rxe.o := --crate-name rdma_rxe $(call use,rdma_kernel roce) $(lints)

$(obj)/rust/bindings/lib.o: $(obj)/rust/bindings/generated.rs
$(obj)/rust/lib.o: $(obj)/rust/bindings/lib.o
$(obj)/$(rxe)/rxe.o: $(obj)/rust/lib.o $(obj)/$(rxe)/proto/lib.o

$(obj)/rust/bindings/lib.o: private rust_allowed_features := cfi_encoding
export RDMA_SYS_GENERATED := $(abspath $(obj))/rust/bindings/generated.rs

# libclang gets only the flags that decide what the headers declare, since it
# refuses many of GCC's others.
bindgen_c_flags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(ccflags-y) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) \
	-include $(srctree)/include/linux/compiler_types.h \
	$(filter -I% -D% -std=% -fms-% -funsigned-char -fshort-wchar,$(_c_flags)) \
	-DMODULE -DKBUILD_MODNAME='"rdma_rxe"' -D__BINDGEN__ -fno-builtin -w

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ --rust-target 1.85 --use-core \
	--ctypes-prefix kernel::ffi --with-derive-default --no-debug '.*' \
	$(shell grep -E '^--' $(src)/rust/bindings/parameters) -- $(bindgen_c_flags)

$(obj)/rust/bindings/generated.rs: $(src)/rust/bindings/bindings.h \
		$(src)/rust/bindings/parameters FORCE
	$(call if_changed_dep,bindgen)

targets += rust/bindings/generated.rs
clean-files += *.rmeta
