#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# scapy agrees with the ICRC of every packet that we send, and rxe accepts them.
source lib/test.sh

# The veth still passes a UDP GSO train on whole, so the capture would show one.
create_bridged_network() {
	create_network "" rxe &&
		on a ethtool -K veth_a tx-gso-list off &&
		ip -n a -batch - <<-END &&
			address flush dev veth_a
			link add name bridge0 address ${MAC[a]} mtu 9000 up type bridge
			link set veth_a master bridge0
			address add ${ADDRESS[a4]}/24 dev bridge0
			address add ${ADDRESS[a6]}/64 dev bridge0 nodad
		END
		on a rdma link add rdma_a type "$OURS" netdev bridge0 && await_port a
}

require create_network "$OURS" rxe
require split_trains
check "SEND, WRITE and READ of awkward sizes, over IPv4 and IPv6" on b python3 -m unittest wire.test_icrc
require create_bridged_network
check "a netdev that is not a veth gets zero UDP checksums, and IP IDs that match the ICRC" \
	on b python3 -m unittest wire.test_icrc.IcrcTest.test_write
finish
