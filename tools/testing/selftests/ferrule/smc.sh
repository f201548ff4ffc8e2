#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kernel's SMC-R, which Debian's kernel lacks, loses its device in mid-stream.
# Runs only on the debug kernel.
source lib/test.sh

# SMC-R falls back to TCP in silence, so the packets are counted.
stream() {
	crosses_wire 100 timeout "$PROGRAM_SECONDS" python3 scripts/smc_stream.py "${ADDRESS[b4]}" "$@"
}

loses_device() {
	stream rdma link del rdma_a
	has_no_device a
}

works_again() {
	add_device a "$OURS"
	stream
}

require modprobe smc
require python3 scripts/smc_enterprise_id.py
require create_network "$OURS" "$OURS"
check "a stream arrives whole" stream
check "both ends return when the device goes in mid-stream" loses_device
check "a new stream uses the new device" works_again
finish
