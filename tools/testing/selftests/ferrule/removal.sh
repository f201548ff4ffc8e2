#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every way to lose a device in mid-traffic, while programs hold it open.
# Also runs on the debug kernel.
source lib/test.sh

# survives COMMAND...: COMMAND takes away the client's device.
survives() {
	create_network "$OURS" "$OURS"
	start_traffic
	within 5 "$@"
	wait_until has_no_device a
	# The bandwidth client only polls: it ends because its requests flush.
	wait_until has_ended "$client_job"
	stop_background_jobs
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

unload_rxe() {
	modprobe rdma_rxe
	survives rmmod rdma_rxe
}

killed_programs_leave_nothing() {
	local before job
	create_network "$OURS" "$OURS"
	before=$(rdma resource show)
	start_traffic
	for job in $(jobs -p); do
		# It may have ended already, on losing its peer.
		pkill -KILL --parent "$job" || true
	done
	wait
	wait_until resources_are "$before"
	rping_works 3 100
}

resources_are() {
	[[ $(rdma resource show) == "$1" ]]
}

poller_sees_flushes() {
	create_network "$OURS" "$OURS"
	verbs removal
}

# The device has a sysfs entry in each namespace, which both removals go to delete.
namespaces_end_meanwhile() {
	create_network "$OURS" "$OURS"
	printf 'netns add spare%d\n' {1..6} | ip -batch -
	ip -all netns del &
	rdma link del rdma_a || wait_until has_no_device a
	wait $!
	wait_until has_no_device b
}

check "rdma link del" survives rdma link del rdma_a
check "deleting the netdev" survives ip -n a link del veth_a
check "unloading our modules" survives unload_modules
check "unloading rdma_rxe, whose driver id we share" unload_rxe
check "namespaces end while devices are being removed" namespaces_end_meanwhile
check "killed programs leave nothing behind" killed_programs_leave_nothing
check "a program that only polls sees flushes, between two devices" poller_sees_flushes
SERVER=a check "a program that only polls sees flushes, on one device" poller_sees_flushes
finish
