#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a device can stand on, and why one is refused.
source lib/test.sh

declare -A VLAN_ADDRESS=([a]=203.0.113.1 [b]=203.0.113.2)

# is_refused HOST NETDEV ERROR LOG_TEXT
is_refused() {
	local output
	if output=$(on "$1" rdma link add refused type ferrule netdev "$2" 2>&1); then
		fail "the device was added"
	fi
	[[ $output == *"$3"* ]] || fail "wrong error: $output"
	dmesg | grep -F "$4"
}

refuses_small_mtu() {
	ip -n a link add small mtu 300 type dummy
	is_refused a small "Message too long" "the MTU of small, 300, is too small"
}

# add_device_on HOST NETDEV [NAME]
add_device_on() {
	local name=${3:-rdma_$1}
	on "$1" rdma link add "$name" type ferrule netdev "$2"
	[[ $(<"/sys/class/infiniband/$name/parent") == "$2" ]]
}

# works_on NETDEV COMMAND...: COMMAND makes the netdev. rdma_cm must pick its device, and not rdma_a.
works_on() {
	on a "${@:2}"
	ADDRESS[a4]=198.51.100.1
	ip -n a address add "${ADDRESS[a4]}/24" dev "$1"
	ip -n a link set "$1" up
	add_device_on a "$1" "rdma_$1"
	SERVER=a leaves_nothing rping_works 3 100
	(($(counter "$1" rdma_sends) > 0))
	ip -n a link del "$1"
	wait_until has_no_device "$1"
}

# add_vlans LOWER_PREFIX: vlan_HOST, with the ID 7.
add_vlans() {
	local host
	for host in a b; do
		ip -n "$host" link add "vlan_$host" link "$1_$host" up type vlan id 7 &&
			ip -n "$host" address add "${VLAN_ADDRESS[$host]}/24" dev "vlan_$host" || return
	done
}

use_vlan_addresses() {
	ADDRESS[b4]=${VLAN_ADDRESS[b]}
	GID[a4]=0000:0000:0000:0000:0000:ffff:cb00:7101
}

# Each ping has a dozen packets, so the first 30 take in every kind.
frames_are_tagged() {
	local frames capture
	frames=$(mktemp)
	use_vlan_addresses
	wait_until gid_index a
	start_on b tcpdump -Z root --immediate-mode -enc 30 -i veth_b \
		'udp port 4791 or (vlan and udp port 4791)' &>"$frames"
	capture=$!
	wait_until grep -q listening "$frames"
	leaves_nothing rping_works 5 20000
	wait "$capture"
	(($(grep -c 'vlan 7,' "$frames") == 30)) || fail "$(<"$frames")"
}

# netdevs_of_gids HOST
netdevs_of_gids() {
	grep -hs . "$(port_of "$1")"/gid_attrs/ndevs/? | sort -u
}

works_on_vlan() {
	rdma link del rdma_a
	add_device_on a vlan_a
	frames_are_tagged
	[[ $(gid_index a) == 1 && $(netdevs_of_gids a) == vlan_a ]]
}

has_no_gid() {
	! gid_index a
}

follows_vlan() {
	local events
	events=$(mktemp)
	use_vlan_addresses
	start_on a ibv_asyncwatch -d rdma_a >"$events"
	wait_until grep -q 'async event FD' "$events"
	ip -n a link set vlan_a down
	wait_until port_state_is a DOWN
	wait_until grep -q PORT_ERR "$events"
	ip -n a address del "${VLAN_ADDRESS[a]}/24" dev vlan_a
	wait_until has_no_gid
	ip -n a link set vlan_a up
	ip -n a address add "${VLAN_ADDRESS[a]}/24" dev vlan_a
	wait_until grep -q PORT_ACTIVE "$events"
	wait_until gid_index a
	rping_works 3 100
}

# As in a container, which gets a VLAN of its host's netdev.
works_on_vlan_of_another_namespace() {
	ip netns add c
	ip -n a link add vlan_c link veth_a netns c type vlan id 8
	ip -n c address add 198.51.100.1/24 dev vlan_c
	ip -n c link set vlan_c up
	ip -n b link add vlan_d link veth_b up type vlan id 8
	ADDRESS[b4]=198.51.100.2
	ip -n b address add "${ADDRESS[b4]}/24" dev vlan_d
	add_device_on c vlan_c
	CLIENT=c rping_works 3 20000
	[[ $(netdevs_of_gids c) == vlan_c && $(netdevs_of_gids a) == vlan_a ]]
	(($(counter c rdma_sends) > 0))
	ip netns del c
	wait_until has_no_device c
}

goes_with_lower_netdev() {
	ip -n a link del veth_a
	wait_until has_no_device a
}

# bond_HOST takes over the addresses of veth_HOST, which is its active leg.
create_bonds() {
	local host
	create_network '' ''
	ip link add spare_a mtu 9000 netns a type veth peer spare_b mtu 9000 netns b
	for host in a b; do
		ip -n "$host" -batch - <<-END
			address flush dev veth_$host
			link set veth_$host down
			link add bond_$host mtu 9000 type bond mode active-backup miimon 50
			link set veth_$host master bond_$host
			link set spare_$host master bond_$host
			link set bond_$host type bond primary veth_$host
			address add ${ADDRESS[${host}4]}/24 dev bond_$host
			address add ${ADDRESS[${host}6]}/64 dev bond_$host nodad
			link set bond_$host up
		END
	done
	for host in a b; do
		wait_until active_leg_is "$host" veth
		add_device_on "$host" "bond_$host"
		await_port "$host"
	done
}

active_leg_is() {
	[[ $(ip -n "$1" -d link show "bond_$1") == *"active_slave $2_$1 "* ]]
}

works_on_bond() {
	create_bonds
	rping_works 3 20000
	FAMILY=6 rping_works 3 20000
}

carries_traffic() {
	wait_until has_received_since b "$(($(counter b rcvd_pkts) + 100))"
}

survives_failover() {
	start_rping -S 20000
	carries_traffic
	ip -n a link set veth_a down
	wait_until active_leg_is a spare
	wait_until active_leg_is b spare
	carries_traffic
	has_connected_qps 1
	kill -0 "$client_job"
	stop_background_jobs
	await_port a
	await_port b
	rping_works 3 20000
}

works_on_vlan_of_bond() {
	rdma link del rdma_a
	add_vlans bond
	add_device_on a vlan_a
	use_vlan_addresses
	rping_works 3 20000
}

require modprobe tun
require create_network ferrule rxe
check "a netdev with a device is refused" is_refused a veth_a "File exists" "veth_a has the RDMA device rdma_a"
check "a namespace that rxe serves is refused" is_refused b veth_b "Address already in use" "UDP port 4791"
check "too small an MTU is refused" refuses_small_mtu
check "a device on a dummy netdev" works_on dummy0 ip link add dummy0 type dummy
check "a device on a TUN netdev" works_on tun0 ip tuntap add tun0 mode tun
require add_vlans veth
check "a VLAN above the device's netdev" frames_are_tagged
check "a VLAN that a device serves is refused" is_refused a vlan_a "File exists" "veth_a has the RDMA device rdma_a"
check "a device on a VLAN netdev" works_on_vlan
check "the netdev below it is refused" is_refused a veth_a "File exists" "vlan_a has the RDMA device rdma_a"
check "it follows the VLAN's state and addresses" follows_vlan
check "a second VLAN has a device in another namespace" works_on_vlan_of_another_namespace
check "a VLAN's device goes with the netdev below" goes_with_lower_netdev
check "a device on a bond" works_on_bond
check "a connection outlasts the bond's failover" leaves_nothing survives_failover
check "a device on a VLAN of a bond" works_on_vlan_of_bond
finish
