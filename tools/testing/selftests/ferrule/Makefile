# SPDX-License-Identifier: GPL-2.0
# Installs the tests in OUTPUT, as a collection for the kernel's run_kselftest.sh.

ifeq ($(and $(KERNEL_SOURCE),$(OUTPUT)),)
$(error Set KERNEL_SOURCE and OUTPUT, or use `make test` at the top of the checkout)
endif

KSELFTEST := $(KERNEL_SOURCE)/tools/testing/selftests
COLLECTION := $(OUTPUT)/ferrule

CFLAGS += -O2 -g -Wall -Werror -D_GNU_SOURCE -isystem $(KSELFTEST)
LDLIBS += -libverbs -lrdmacm -pthread

TESTS := $(sort $(wildcard *.sh))
VERBS_OBJECTS := $(patsubst %.c,$(OUTPUT)/objects/%.o,$(wildcard verbs/*.c))
PROGRAMS := $(patsubst programs/%.c,$(COLLECTION)/%,$(wildcard programs/*.c))

.PHONY: install
install: $(COLLECTION)/verbs $(COLLECTION)/linkgroup_peer $(COLLECTION)/sample_echo $(PROGRAMS)
	cp -ru $(KSELFTEST)/run_kselftest.sh $(KSELFTEST)/kselftest $(KSELFTEST)/rdma $(OUTPUT)/
	cp -ru $(TESTS) settings lib linkgroup scripts wire ../../../vm/kernel-reports $(COLLECTION)/
	cp -u ../../../modprobe.d/ferrule-replaces-rxe.conf $(COLLECTION)/
	printf 'ferrule:%s\n' $(TESTS) >$(OUTPUT)/kselftest-list.txt

$(COLLECTION)/verbs: $(VERBS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(PROGRAMS): $(COLLECTION)/%: programs/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $< $(LDLIBS) -o $@

$(OUTPUT)/objects/%.o: %.c $(wildcard verbs/*.h)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c $< -o $@

$(COLLECTION)/linkgroup_peer: linkgroup/peer.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $< -lrdmacm $(LDLIBS) -o $@

$(COLLECTION)/sample_echo: ../../../../samples/linkgroup/echo.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I ../../../../include/uapi $(LDFLAGS) $< -o $@
