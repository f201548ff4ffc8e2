#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# On-demand paging, explicit and implicit.
source lib/test.sh

# Far more than a window or a fault holds, while the kernel moves the pages about.
survives_migration() {
	while :; do
		echo 1 >/proc/sys/vm/compact_memory
		sleep 0.1
	done &
	run_pair "$1" -F --odp -s $((8 << 20)) -t 2 -n 5 >/dev/null
}

check_verbs paging
if [[ $FERRULE_KERNEL == stock ]]; then
	check "long writes, while memory is compacted" survives_migration ib_write_bw
	check "long reads, while memory is compacted" survives_migration ib_read_bw
fi
finish
