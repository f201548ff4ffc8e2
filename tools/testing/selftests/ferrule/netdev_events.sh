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

# add_address HOST PREFIX_LENGTH
add_address() {
	local options=()
	((FAMILY == 4)) || options=(nodad)
	ip -n "$1" address replace "${ADDRESS[$1$FAMILY]}/$2" dev "veth_$1" "${options[@]}"
	wait_until gid_index "$1"
}

# follows_address PREFIX_LENGTH
follows_address() {
	rping_works 3 100
	ip -n a address del "${ADDRESS[a$FAMILY]}/$1" dev veth_a
	wait_until has_no_gid
	add_address a "$1"
	rping_works 3 100
	run_pair ibv_rc_pingpong -c -n 5
}

# follows_ipv6_address FIRST_GROUP
follows_ipv6_address() {
	local host
	FAMILY=6
	for host in a b; do
		ADDRESS[${host}6]=$1::$host
		GID[${host}6]=$1:0000:0000:0000:0000:0000:0000:000$host
		add_address "$host" 64
	done
	follows_address 64
}

require create_network "$OURS" rxe
check "MTU 1500 gives 1024" follows_mtu 1500 1024
check "MTU 2200 gives 2048" follows_mtu 2200 2048
check "MTU 9000 gives 4096" follows_mtu 9000 4096
check "an IPv4 address is removed and added again" leaves_nothing follows_address 24
check "a unique local address is removed and added again" leaves_nothing follows_ipv6_address fd00
check "a link-local address is removed and added again" leaves_nothing follows_ipv6_address fe80
check "the link goes down in mid-traffic, and comes back" goes_down_and_up
check "the port follows the carrier" follows_carrier
finish
