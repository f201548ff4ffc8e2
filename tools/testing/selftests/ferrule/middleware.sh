#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# libfabric and UCX, on which MPI libraries stand.
source lib/test.sh

# libfabric finds the limits by trial.
probes_quietly() {
	on a fi_info -p verbs | grep 'domain: rdma_a'
	logged_nothing
}

# fabric_pingpong PROVIDER ENDPOINT_TYPE SIZE
fabric_pingpong() {
	local server options=(-p "$1" -e "$2" -S "$3" -I 20 -c)
	start_on b fi_pingpong "${options[@]}" -d rdma_b -B "$TCP_PORT"
	server=$!
	wait_until listens_on_tcp "$server"
	run_on a fi_pingpong "${options[@]}" -d rdma_a -P "$TCP_PORT" "${ADDRESS[b4]}"
	wait "$server"
}

# start_ucx HOST ARGUMENT...: with no terminal, Debian's ucx_perftest starts Open MPI despite -P 0.
start_ucx() {
	UCX_TLS=rc_v,ud_v UCX_NET_DEVICES=rdma_$1:1 \
		start_on "$1" script -qec "ucx_perftest -P 0 -p $TCP_PORT ${*:2}" /dev/null
}

# ucx TEST SIZE
ucx() {
	local server output
	output=$(mktemp)
	start_ucx "$SERVER"
	server=$!
	wait_until listens_on_tcp "$server" || wait_until listens_on_tcp "$server"
	start_ucx a -t "$1" -s "$2" -n 50 -w 5 "${ADDRESS[${SERVER}4]}" >"$output"
	wait $! || fail "$(<"$output")"
	wait "$server"
	grep -E '^Final: +50 ' "$output"
}

require create_network "$OURS" "$OURS"
dmesg --clear
check "libfabric probes the limits, and nothing is logged" leaves_nothing probes_quietly
check "fi_pingpong, verbs" crosses_wire 20 fabric_pingpong verbs msg 65536
check "fi_pingpong, verbs and rxm, eager" crosses_wire 20 fabric_pingpong 'verbs;ofi_rxm' rdm 1024
check "fi_pingpong, verbs and rxm, rendezvous" crosses_wire 20 fabric_pingpong 'verbs;ofi_rxm' rdm 1048576
check "ucx_perftest, tag_bw" crosses_wire 50 ucx tag_bw 262144
SERVER=a check "ucx_perftest, tag_lat, on one device" ucx tag_lat 8
finish
