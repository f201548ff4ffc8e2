#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over Fabrics: DMA keys, fast registration and SEND with invalidate, from kernel consumers.
# Also runs on the debug kernel.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nvme.sh
source lib/nvme.sh

verified_io_from() {
	trap disconnect EXIT
	connect_from "$1"
	fio --name verify --filename /dev/nvme*n1 --size "$(load 24M 2M)" --direct 1 --ioengine libaio \
		--iodepth 16 --rw randwrite --bssplit 512/10:4k/40:36k/30:256k/20 --iomem_align 512 \
		--randseed "$RANDOM" --verify crc32c --verify_fatal 1 --verify_state_save 0
	! dmesg | grep -E 'error recovery|I/O error|failed with status'
}

verified_io_over_the_wire() {
	local before
	before=$(counter b rcvd_pkts)
	verified_io_from a
	(($(counter b rcvd_pkts) > before + 100)) || fail "the I/O did not cross the veth"
}

require create_devices
require create_target
check "verified I/O between two devices" verified_io_over_the_wire
check "verified I/O on one device" verified_io_from b
# The port stays enabled until its device goes. Disabling it makes lockdep report
# an inversion within nvmet, between nvmet_config_sem and rdma_cm's handler_mutex.
finish
