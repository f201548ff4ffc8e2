#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Teardown waits neither for a namespace that has gone nor for packets that are still queued.
source lib/test.sh

peer_of_deleted_namespace_gets_an_error() {
	local status=0
	create_network "$OURS" "$OURS"
	# A program inside a namespace would keep it alive, so the far end's runs outside.
	start_on b ibv_rc_pingpong -d rdma_a -g "$(gid_index a)" -n 100000000 -e
	wait_until listens_on_tcp $!
	start_on b ibv_rc_pingpong -d rdma_b -g "$(gid_index b)" -n 100000000 localhost
	client_job=$!
	wait_until has_received_since b 0
	ip netns del a
	within 5 wait_until has_no_device a
	wait "$client_job" || status=$?
	((status == 1)) || fail "the peer ended with status $status"
}

has_queued_packets() {
	(($(on a tc -s -j qdisc show dev veth_a | jq '.[0].qlen') > 0))
}

has_no_queued_packets() {
	! has_queued_packets
}

packets_outlive_the_modules() {
	local delay
	delay=$(repeats "$(load 8 20)" 30)
	create_network "$OURS" "$OURS"
	start_pair ibv_rc_pingpong -n 100000000 -e
	wait_until has_received_since b 0
	# Only RoCE is delayed, so that whatever waits in the queue is ours.
	on a sysctl -q net.ipv6.conf.veth_a.disable_ipv6=1
	ip -n a neighbour replace "${ADDRESS[b4]}" lladdr "${MAC[b]}" dev veth_a
	ip -n b neighbour replace "${ADDRESS[a4]}" lladdr "${MAC[a]}" dev veth_b
	on a tc qdisc add dev veth_a root netem delay "${delay}s"
	wait_until has_queued_packets
	within 1 stop_background_jobs
	within 5 unload_modules
	has_queued_packets || fail "the packets left before the modules did"
	sleep $((delay / 2))
	wait_until has_no_queued_packets || wait_until has_no_queued_packets
}

check "deleting a namespace gives the peer an error" peer_of_deleted_namespace_gets_an_error
check "packets in a qdisc outlive their QP and the modules" packets_outlive_the_modules
finish
