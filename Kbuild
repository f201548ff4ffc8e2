# SPDX-License-Identifier: GPL-2.0
#
# Every module is built from this one file, because Kbuild has no other way to
# order one Rust crate after another.

ferrule-needs := RUST 64BIT INFINIBAND INFINIBAND_USER_ACCESS \
	INFINIBAND_ADDR_TRANS INFINIBAND_VIRT_DMA IPV6 NET_UDP_TUNNEL NETFILTER CRC32 MMU_NOTIFIER \
	CRYPTO_LIB_SHA256 CRYPTO_LIB_UTILS
ferrule-lacks := $(strip $(foreach o,$(ferrule-needs),$(if $(CONFIG_$(o)),,CONFIG_$(o))))
ifneq ($(and $(need-modorder),$(ferrule-lacks)),)
$(error Ferrule needs a kernel with $(ferrule-lacks))
endif

include $(src)/drivers/crates.mk

obj-m += drivers/kapi/ferrule_kapi.o
$(eval $(call crate,drivers/kapi/bindings,ferrule_bindings))
$(eval $(call library,drivers/kapi/ferrule_kapi,drivers/kapi/kapi,drivers/kapi/bindings))
include $(src)/drivers/kapi/bindings.mk

obj-m += drivers/core/ferrule_core.o
$(eval $(call library,drivers/core/ferrule_core,drivers/core/core,drivers/kapi/kapi))

obj-m += drivers/roce/ferrule_roce.o
$(eval $(call module,drivers/roce/ferrule_roce,drivers/roce/roce,drivers/kapi/kapi drivers/core/core))

obj-m += drivers/linkgroup/ferrule_linkgroup.o
$(eval $(call module,drivers/linkgroup/ferrule_linkgroup,drivers/linkgroup/linkgroup,drivers/kapi/kapi))

ifdef FERRULE_KAPI_CFG
RUSTFLAGS_drivers/kapi/kapi.o += --cfg=$(FERRULE_KAPI_CFG)
endif

ifdef FERRULE_TESTS
obj-m += samples/provider/ferrule_sample_loop.o
$(eval $(call module,samples/provider/ferrule_sample_loop,samples/provider/loop,drivers/kapi/kapi drivers/core/core))

obj-m += samples/consumer/ferrule_sample_ping.o
$(eval $(call module,samples/consumer/ferrule_sample_ping,samples/consumer/ping,drivers/kapi/kapi))
obj-m += tools/testing/selftests/ferrule/modules/
endif
