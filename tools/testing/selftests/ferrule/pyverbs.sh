#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own suite passes every test that it passes on rxe, and fails none.
source lib/test.sh

RESULTS=$(mktemp -d)
SUITE=$RESULTS/tests

# The files for one vendor's hardware take long to skip all their tests.
prepare_suite() {
	cp -r /usr/share/doc/rdma-core/tests "$SUITE" && gunzip "$SUITE"/*.gz &&
		rm "$SUITE"/test_{cuda,efa,mlx5}*.py && echo 16 >/proc/sys/vm/nr_hugepages
}

# run_suite TYPE: some tests use every device that they find, so there is only one.
run_suite() {
	create_network "$1" &&
		on a python3 scripts/pyverbs_outcomes.py "$SUITE" --dev rdma_a --gid "$(gid_index a)" \
			>"$RESULTS/$1" 2>"$RESULTS/$1.log" &&
		ktap_print_msg "$1: $(count "$1" pass) passed, $(count "$1" fail) failed, $(count "$1" skip) skipped"
}

# tests_with TYPE OUTCOME
tests_with() {
	sed -n "s/^$2 //p" "$RESULTS/$1" | sort
}

count() {
	tests_with "$@" | wc -l
}

fails_none() {
	cat "$RESULTS/$OURS.log"
	! tests_with "$OURS" fail | grep .
}

passes_what_rxe_passes() {
	(($(count rxe pass) >= 100)) || fail "rxe passed too few for a comparison: $(<"$RESULTS/rxe.log")"
	! comm -23 <(tests_with rxe pass) <(tests_with "$OURS" pass) | grep .
}

require prepare_suite
require run_suite rxe
# What rxe makes the kernel report is not ours.
dmesg --clear
require run_suite "$OURS"
check "no test fails" fails_none
check "every test that passes on rxe passes" passes_what_rxe_passes
finish
