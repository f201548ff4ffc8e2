#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a device can stand on, why one is refused, and standing in for rxe.
source lib/test.sh

COMPATIBILITY=/run/modprobe.d/ferrule-replaces-rxe.conf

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

# works_on NETDEV ADDRESS: rdma_cm must pick the new device, and not rdma_a.
works_on() {
	ip -n a address add "$2/24" dev "$1"
	ip -n a link set "$1" up
	on a rdma link add "on_$1" type ferrule netdev "$1"
	[[ $(<"/sys/class/infiniband/on_$1/parent") == "$1" ]]
	ADDRESS[a4]=$2
	SERVER=a rping_works 3 100
	(($(<"/sys/class/infiniband/on_$1/ports/1/hw_counters/rdma_sends") > 0))
	rdma link del "on_$1"
}

works_on_dummy() {
	ip -n a link add dummy0 type dummy
	works_on dummy0 198.51.100.1
}

add_vlans() {
	ip -n a link add vlan_a link veth_a up type vlan id 7 &&
		ip -n b link add vlan_b link veth_b up type vlan id 7 &&
		ip -n a address add 203.0.113.1/24 dev vlan_a &&
		ip -n b address add 203.0.113.2/24 dev vlan_b
}

crosses_vlan() {
	ADDRESS[b4]=203.0.113.2
	rping_works 3 20000
	(($(ip -n b -s link show vlan_b | awk '/RX:/ { getline; print $1 }') > 60000))
}

stands_in_for_rxe() {
	remove_network
	modprobe -r rdma_rxe
	unload_modules
	install -D ferrule-replaces-rxe.conf "$COMPATIBILITY"
	modprobe rdma_rxe
	create_network rxe rxe
	[[ -d /sys/module/ferrule_roce && ! -d /sys/module/rdma_rxe ]]
	[[ $(gid_index a 4) == 1 && $(</sys/class/infiniband/rdma_a/parent) == veth_a ]]
	rping_works 3 100
	modprobe -r rdma_rxe
	[[ ! -d /sys/module/ferrule_roce ]]
	has_no_device a
}

require create_network ferrule rxe
check "a netdev with a device is refused" is_refused a veth_a "File exists" "has the RDMA device rdma_a"
check "a namespace that rxe serves is refused" is_refused b veth_b "Address already in use" "UDP port 4791"
check "too small an MTU is refused" refuses_small_mtu
check "a device on a dummy netdev" works_on_dummy
require add_vlans
check "a VLAN above the device's netdev" crosses_vlan
check "a VLAN netdev is refused" is_refused a vlan_a "not supported" "on the netdev below it"
check "scripts for rxe work with the modprobe.d file" stands_in_for_rxe
finish
