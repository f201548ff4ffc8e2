#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Adding and deleting a device, and what it reports.
source lib/test.sh

autoloads() {
	[[ ! -d /sys/module/${OUR_MODULES[0]} ]]
	add_device a "$OURS"
	[[ -d /sys/module/${OUR_MODULES[0]} ]]
}

describes_itself() {
	local info wanted
	info=$(on a ibv_devinfo -v -d rdma_a)
	echo "$info"
	for wanted in 'state:\s+PORT_ACTIVE' 'link_layer:\s+Ethernet' 'active_mtu:\s+4096' \
		"::ffff:${ADDRESS[a4]}, RoCE v2" "${ADDRESS[a6]}, RoCE v2"; do
		grep -qE "$wanted" <<<"$info" || fail "ibv_devinfo lacks: $wanted"
	done
	[[ $(on a rdma link show rdma_a/1) == *"netdev veth_a"* ]]
}

refuses_second_device() {
	if on a rdma link add second type "$OURS" netdev veth_a; then
		rdma link del second
		fail "one netdev took two devices"
	fi
	has_device a
}

holds_udp_port() {
	[[ $(on a ss -Hlun 'sport = 4791') ]]
}

frees_udp_port() {
	! holds_udp_port
}

deletes() {
	holds_udp_port
	within 5 rdma link del rdma_a
	has_no_device a
	wait_until frees_udp_port
}

works_when_added_again() {
	add_device a "$OURS"
	add_device b "$OURS"
	rping_works 3 100
}

require create_network
check "rdma link add loads the module" autoloads
check "ibv_devinfo shows an active RoCEv2 port" describes_itself
check "a netdev takes only one device" refuses_second_device
check "rdma link del removes the device and frees the UDP port" deletes
check "the device works when added again" works_when_added_again
finish
