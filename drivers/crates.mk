# SPDX-License-Identifier: GPL-2.0
#
# Rules for Rust modules that use each other's crates. Paths are relative to the
# top of the tree and have no suffix.

# $(call crate,ROOT,NAME,ROOTS USED): compile ROOT.rs as the crate NAME.
define crate
crate-name-$(1) := $(2)
crate-dirs-$(1) := $(sort $(dir $(1)) $(foreach c,$(3),$(crate-dirs-$(c))))
RUSTFLAGS_$(1).o += --crate-name $(2) --emit=metadata=$(obj)/$(dir $(1))lib$(2).rmeta \
	$(foreach c,$(3),--extern $(crate-name-$(c)) $(addprefix -L $(obj)/,$(crate-dirs-$(c))))
$(obj)/$(1).o: $(patsubst %,$(obj)/%.o,$(3))
clean-files += $(dir $(1))lib$(2).rmeta
endef

# $(call module,MODULE,ROOT,ROOTS USED): link ROOT.rs into MODULE.ko.
define module
$(1)-y += $(2).o
$(call crate,$(2),$(notdir $(1)),$(3))
endef

# $(call library,MODULE,ROOT,ROOTS USED): the same, with its symbols exported.
# exports.c must stand beside ROOT.rs.
define library
$(call module,$(1),$(2),$(3))
$(1)-y += $(dir $(2))exports.o
CFLAGS_$(dir $(2))exports.o := -I $(obj)/$(dir $(2))
$(obj)/$(dir $(2))exports.o: $(obj)/$(dir $(2))exports_generated.h
$(obj)/$(dir $(2))exports_generated.h: $(obj)/$(2).o FORCE
	$$(call if_changed,ferrule_exports)
targets += $(dir $(2))exports_generated.h
always-$(if $(FERRULE_RUSTDOC),y) += $(2).rustdoc
endef

quiet_cmd_ferrule_exports = EXPORTS $@
      cmd_ferrule_exports = $(NM) -p --defined-only $(real-prereqs) | \
	awk '$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|ferrule_shim_)/ && $$3 !~ /_(init|cleanup)_module$$/ \
		{ printf "FERRULE_EXPORT(%s);\n", $$3 }' > $@

# Kbuild documents only the kernel's own crates. This is its command for rustc, less the outputs.
quiet_cmd_ferrule_rustdoc = RUSTDOC $(crate-name-$*)
      cmd_ferrule_rustdoc = $(filter-out --emit=% --out-dir $(dir $@),$(rust_common_cmd)) $< \
	-Dwarnings --output $(FERRULE_RUSTDOC)

$(obj)/%.rustdoc: private RUSTC_OR_CLIPPY = $(RUSTDOC)
$(obj)/%.rustdoc: $(obj)/%.rs $(obj)/%.o FORCE
	$(call cmd,ferrule_rustdoc)

ccflags-y += -I $(src)/include
