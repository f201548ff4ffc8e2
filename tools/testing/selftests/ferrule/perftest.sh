#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perftest's bandwidth and latency programs, on every path.
source lib/test.sh

# Succeeds if the client prints a row of results for that size.
perftest() {
	local program=$1 size=$2 iterations output
	shift 2
	iterations=$(load 50 5)
	output=$(mktemp)
	run_pair "$program" -F -n "$iterations" "$@" >>"$output"
	grep -E "^ *$size +$iterations +[0-9]" "$output"
}

check_path() {
	local operation
	for operation in send write read; do
		check "ib_${operation}_bw, $1" perftest "ib_${operation}_bw" 65536 -s 65536 -t 5
	done
	check "ib_atomic_bw, $1" perftest ib_atomic_bw 8 -t 5
	[[ $1 == "ferrule to ferrule, IPv4" ]] || return 0
	for operation in send write read; do
		check "ib_${operation}_lat, $1" perftest "ib_${operation}_lat" 48 -s 48
	done
	check "ib_atomic_lat, $1" perftest ib_atomic_lat 8
}

for_each_path check_path
finish
