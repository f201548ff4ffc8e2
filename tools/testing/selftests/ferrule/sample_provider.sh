#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The sample provider has no wire, and the core alone gives it the verbs.
source lib/test.sh

OUR_MODULES=(ferrule_sample_loop "${OUR_MODULES[@]}")
SERVER=a

require create_network ferrule_loop
for group in transfers extended atomics stream states retries notification events local_errors \
	receive_errors remote_errors; do
	check "$group" verbs "$group"
done
check "rping" rping_works 5 4096
for kind in rc uc ud srq; do
	check "ibv_${kind}_pingpong" run_pair "ibv_${kind}_pingpong" -c -n 20
done
finish
