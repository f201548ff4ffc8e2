#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# FLUSH to persistence, on an emulated NVDIMM.
# Needs persistent memory.
source lib/test.sh

export PERSISTENT_MEMORY=/dev/dax0.0
NVDIMM=/sys/bus/nd

# A file system's pages could not be pinned, so the namespace becomes a device of its own.
create_dax_device() {
	local dax
	modprobe -a nfit device_dax && wait_until test -e "$NVDIMM/devices/region0/dax_seed" || return
	modprobe dax_pmem
	wait_until grep -q . "$NVDIMM/devices/region0/dax_seed" || return
	dax=$(<"$NVDIMM/devices/region0/dax_seed")
	cat /proc/sys/kernel/random/uuid >"$NVDIMM/devices/$dax/uuid"
	echo ram >"$NVDIMM/devices/$dax/mode"
	echo namespace0.0 >"$NVDIMM/devices/$dax/namespace"
	echo "$dax" >"$NVDIMM/drivers/dax_pmem/bind"
	wait_until test -c "$PERSISTENT_MEMORY"
}

require create_dax_device
check_verbs persistence
finish
