#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's programs for SRQs, datagram services and multicast between hosts.
source lib/test.sh

# connects PROGRAM: ucmatose or udaddy.
connects() {
	local server
	start_on b "$1" -b "${ADDRESS[b4]}" -c 3
	server=$!
	wait_until listens_on_rdma_cm
	run_on a "$1" -s "${ADDRESS[b4]}" -c 3
	wait "$server"
}

is_in_group() {
	ip -n b maddress show dev veth_b | grep -qwF "$1"
}

has_left_group() {
	! is_in_group "$1"
}

# The receiver only exits once every message has arrived. The sender waits 3 s before it starts.
multicasts() {
	local group=$1 receiver
	has_left_group "$group"
	start_on b mckey -m "$group" -b "${ADDRESS[b4]}" -C 20
	receiver=$!
	wait_until is_in_group "$group"
	run_on a mckey -s -m "$group" -b "${ADDRESS[a4]}" -C 20
	wait "$receiver"
	wait_until has_left_group "$group"
}

require create_network "$OURS" "$OURS"
check "ibv_srq_pingpong" run_pair ibv_srq_pingpong -c -n 200
SERVER=a check "ibv_srq_pingpong, on one device" run_pair ibv_srq_pingpong -c -n 200
check "ucmatose" connects ucmatose
check "udaddy" connects udaddy
check "mckey, IPv4" multicasts 239.1.2.3
finish
