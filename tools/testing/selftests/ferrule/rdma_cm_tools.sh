#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's programs for SRQs, datagram services and multicast, and the order of completions.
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

# multicasts GROUP RECEIVER SENDER: the receiver only exits once every message has arrived.
# shellcheck disable=SC2086 # Each is a command with its arguments.
multicasts() {
	local receiver
	has_left_group "$1"
	start_on b $2
	receiver=$!
	wait_until is_in_group "$1"
	run_on a $3
	wait "$receiver"
	wait_until has_left_group "$1"
}

mckey_works() {
	multicasts "$1" "mckey -m $1 -b ${ADDRESS[b4]} -C 20" "mckey -s -m $1 -b ${ADDRESS[a4]} -C 20"
}

# rdma_cm refuses to join an IPv6 group on any RoCEv2 port, so mckey cannot try this.
ipv6_multicast_works() {
	multicasts "$1" "./multicast rdma_b $1" "./multicast rdma_a $1 $(gid_index a 6)"
}

completes_before_answer() {
	start_on b ./answers --listen "${ADDRESS[b4]}"
	wait_until listens_on_rdma_cm
	run_on a ./answers "${ADDRESS[b4]}"
	stop_background_jobs
}

require create_network "$OURS" "$OURS"
check "ibv_srq_pingpong" run_pair ibv_srq_pingpong -c -n 200
SERVER=a check "ibv_srq_pingpong, on one device" run_pair ibv_srq_pingpong -c -n 200
check "ucmatose" connects ucmatose
check "udaddy" connects udaddy
check "mckey, IPv4" leaves_nothing mckey_works 239.1.2.3
check "multicast by plain verbs, IPv6" leaves_nothing ipv6_multicast_works ff0e::1:2:3
check "a send completes before its answer arrives" leaves_nothing completes_before_answer
finish
