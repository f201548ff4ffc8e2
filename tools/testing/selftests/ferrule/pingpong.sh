#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's pingpong programs, on every path.
source lib/test.sh

# With -c the programs report bad data, but still succeed.
pingpong() {
	local output
	output=$(mktemp)
	run_pair "$@" -c -n "$(load 20 4)" >>"$output"
	! grep 'invalid data' "$output"
}

check_path() {
	check "RC, $1" pingpong ibv_rc_pingpong -s 16384
	check "UC, $1" pingpong ibv_uc_pingpong -s 16384
	check "UD, $1" pingpong ibv_ud_pingpong -s 2048
}

for_each_path check_path
finish
