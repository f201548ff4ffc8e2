#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# RC delivers every byte, once and in order, over a link that does not.
source lib/test.sh

dropped_packets() {
	on "$1" tc -s -j qdisc show dev "veth_$1" | jq '.[0].drops'
}

over_bad_link() {
	local host
	for host in a b; do
		# A packet that netem does not delay overtakes those that it does.
		on "$host" tc qdisc replace dev "veth_$host" root netem limit 10000 \
			loss 2% duplicate 1% delay 1ms reorder 2% seed "${FERRULE_SEED:-1}"
	done
	"$@"
	(($(dropped_packets a) + $(dropped_packets b) > 0)) || fail "the link lost nothing"
	on a tc qdisc del dev veth_a root
	on b tc qdisc del dev veth_b root
}

# A lost ARP packet would stall the set-up for a second, and tests nothing of ours.
create_lossy_network() {
	create_network "$@" && split_trains &&
		ip -n a neighbour replace "${ADDRESS[b4]}" lladdr "${MAC[b]}" dev veth_a &&
		ip -n b neighbour replace "${ADDRESS[a4]}" lladdr "${MAC[a]}" dev veth_b
}

require create_lossy_network "$OURS" "$OURS"
check "rping, ferrule to ferrule" over_bad_link rping_works 30 12288
check "streams, ferrule to ferrule" over_bad_link verbs stream
require create_lossy_network "$OURS" rxe
check "streams, ferrule to rxe" over_bad_link verbs stream
# On such a link rxe, as the requester, gets a mixed stream wrong even against itself.
FERRULE_CASES=only CLIENT=b SERVER=a check "streams, rxe to ferrule" over_bad_link verbs stream
finish
