#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own tests, which also cover SRQs, windows, resizing, flushes and multicast.
source lib/test.sh

SUITE=$(mktemp -d)/tests

unpack_suite() {
	cp -r /usr/share/doc/rdma-core/tests "$SUITE" && gunzip "$SUITE"/*.gz &&
		rm "$SUITE"/test_{cuda,efa,mlx5}*.py
}

# The suite skips what a device or librxe does not offer, so ask for one real pass as well.
passes() {
	local log
	log=$(mktemp)
	# pyverbs itself may crash as it exits, so the verdict is the line that unittest prints.
	(cd "$SUITE" && on a timeout 200 python3 run_tests.py -v --dev rdma_a \
		--gid "$(gid_index a)" "test_$1") &>"$log" || true
	cat "$log"
	grep -qE '^OK\b' "$log"
	grep -qE '(^|\.\.\. )ok$' "$log"
}

require unpack_suite
require create_network "$OURS"
for subject in addr atomic cq cq_events cqex device fork mr pd qp qpex rdmacm relaxed_ordering srq; do
	check "test_$subject" passes "$subject"
done
finish
