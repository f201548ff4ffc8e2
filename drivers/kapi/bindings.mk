# SPDX-License-Identifier: GPL-2.0
#
# Bindings for the C headers and for the shims. The headers get a crate of their
# own, since they are large and seldom change.

kapi := $(obj)/drivers/kapi

drivers/kapi/ferrule_kapi-y += drivers/kapi/bindings.o drivers/kapi/shims.o drivers/kapi/tracepoints.o
$(kapi)/exports_generated.h: $(kapi)/shims.o
CFLAGS_REMOVE_drivers/kapi/shims.o := -Wmissing-prototypes -Wmissing-declarations

# libclang rejects many of GCC's options, and none of those changes a layout.
bindgen-c-flags = $(filter-out -f% -m% -W% --param% asan-%,$(c_flags)) -w -Wp,-MMD,$(depfile) \
	-fms-extensions -funsigned-char -fshort-wchar -fno-builtin -D__BINDGEN__ -DMODULE \
	$(if $(CONFIG_FUNCTION_TRACER),-DCC_USING_FENTRY)

# bindgen can get a layout wrong in one configuration only, so test builds compare each with C's.
bindgen-layout-tests = $(if $(FERRULE_TESTS),,--no-layout-tests)
# It drops the member of socket_lock_t that needs -fms-extensions, and misaligns the others.
bindgen-opaque := --opaque-type 'socket_lock_t.*|sched_statistics|compat_(siginfo|ethtool_rx).*' \
	--blocklist-type ib_user_mad_reg_req

quiet_cmd_ferrule_bindgen = BINDGEN $@
      cmd_ferrule_bindgen = $(BINDGEN) $< $(bindgen-flags) --rust-target 1.85 --use-core \
	--ctypes-prefix kernel::ffi $(bindgen-layout-tests) --no-derive-debug --no-prepend-enum-name \
	--formatter prettyplease -o $@ -- $(bindgen-c-flags) $(bindgen-after)

$(kapi)/bindings_generated.rs: private bindgen-flags = $(shell grep -Ev \
	'^$(pound)|^$$|cfi_encoding|newtype-enum|with-derive-custom' $(srctree)/rust/bindgen_parameters) \
	$(bindgen-opaque) --blocklist-var '(USR|GRP|PRJ)QUOTA'
$(kapi)/bindings_generated.rs: $(src)/include/ferrule_bindings.h FORCE
	$(call if_changed_dep,ferrule_bindgen)

# A shim takes the name of the inline function or macro that it stands for.
$(kapi)/shims_generated.rs: private bindgen-flags = --no-doc-comments \
	--allowlist-function 'ferrule_shim_.*' --no-recursive-allowlist
$(kapi)/shims_generated.rs: private bindgen-after = ; \
	sed -Ei 's/pub fn ferrule_shim_(\w+)/$(pound)[link_name = "ferrule_shim_\1"] pub fn \1/' $@
$(kapi)/shims_generated.rs: $(src)/drivers/kapi/shims.c FORCE
	$(call if_changed_dep,ferrule_bindgen)

targets += drivers/kapi/bindings_generated.rs drivers/kapi/shims_generated.rs

$(kapi)/bindings.o: $(kapi)/bindings_generated.rs
$(kapi)/kapi.o: $(kapi)/shims_generated.rs
export FERRULE_GENERATED := $(abspath $(kapi))
