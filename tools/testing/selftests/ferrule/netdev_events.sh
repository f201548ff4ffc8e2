#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The port follows its netdev, while rxe's notifier is watching the same events.
source lib/test.sh

active_mtu_is() {
	[[ $(ibv_devinfo -d rdma_a) =~ active_mtu:[[:space:]]+$1\  ]]
}

# follows_mtu NETDEV_MTU ROCE_MTU
follows_mtu() {
	local size
	ip -n a link set veth_a mtu "$1"
	ip -n b link set veth_b mtu "$1"
	wait_until active_mtu_is "$2"
	for size in $(load "$(($2 - 1)) $2" "") $(($2 + 1)); do
		rping_works 2 "$size"
	done
}

# Taking a netdev down drops its IPv6 addresses.
bring_up_again() {
	ip -n a address replace "${ADDRESS[a6]}/64" dev veth_a nodad
	ip -n a link set veth_a up
	await_port a
	await_port b
}

goes_down_and_up() {
	start_traffic
	ip -n a link set veth_a down
	wait_until port_state_is a DOWN
	stop_background_jobs
	bring_up_again
	rping_works 3 100
}

follows_carrier() {
	ip -n b link set veth_b down
	wait_until port_state_is a DOWN
	ip -n b link set veth_b up
	wait_until port_state_is a ACTIVE
}

has_no_gid() {
	! gid_index a
}

follows_addresses() {
	ip -n a address del "${ADDRESS[a4]}/24" dev veth_a
	wait_until has_no_gid
	ip -n a address add "${ADDRESS[a4]}/24" dev veth_a
	await_port a
	rping_works 3 100
}

require create_network "$OURS" rxe
check "MTU 1500 gives 1024" follows_mtu 1500 1024
check "MTU 2200 gives 2048" follows_mtu 2200 2048
check "MTU 9000 gives 4096" follows_mtu 9000 4096
check "an address is removed and added again" follows_addresses
check "the link goes down in mid-traffic, and comes back" goes_down_and_up
check "the port follows the carrier" follows_carrier
finish
