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

# The checks of each path use RC. perftest has no UC over rdma_cm.
check_transports() {
	local options
	for options in "send -c UC" "write -c UC" "send -c UD" "send -c UD --use-srq" \
		"send -R" "write -R" "read -R" "send -c UD -R"; do
		# shellcheck disable=SC2086 # The options are separate words.
		set -- $options
		check "ib_$1_bw ${*:2}" perftest "ib_$1_bw" 4096 -s 4096 -t 5 "${@:2}"
	done
	# With an SRQ, perftest's receives are longer than the memory that it has registered.
	check "ib_send_bw --use-srq, small" perftest ib_send_bw 48 -s 48 -t 5 --use-srq
	check "ib_atomic_bw -R" perftest ib_atomic_bw 8 -t 5 -R
	for options in "-c UC" "-c UD" -R; do
		# shellcheck disable=SC2086 # The options are separate words.
		check "ib_send_lat $options" perftest ib_send_lat 48 -s 48 $options
	done
}

for_each_path check_path
require create_network "$OURS" "$OURS"
check_transports
finish
