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
	verified_io /dev/nvme*n1 "$(load 24M 2M)" 16
	had_no_errors
}

require create_devices
require create_target
check "verified I/O between two devices" crosses_wire 100 verified_io_from a
check "verified I/O on one device" verified_io_from b
# The port stays enabled until its device goes. Disabling it makes lockdep report
# an inversion within nvmet, between nvmet_config_sem and rdma_cm's handler_mutex.
finish
