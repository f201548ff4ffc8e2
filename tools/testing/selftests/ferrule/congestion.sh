#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A QP slows down when the network marks its packets, and changes their form when it drops them.
source lib/test.sh

ECN_CAPABLE=2
# `ip6 ecn set` has no effect: the kernel takes a write to those bits only with the version's.
MARKING=([4]="ip ecn ect0 ip ecn set ce" [6]="@nh,0,16 0x6020 @nh,0,16 set 0x6030")
MESSAGES=16 MESSAGE_BYTES=1048576

# on_arrival HOST RULE
on_arrival() {
	on "$1" nft -f - <<-END
		flush ruleset
		table inet path {
			chain arrival {
				type filter hook prerouting priority 0
				udp dport 4791 $2
			}
		}
	END
}

notices() {
	echo "$(counter b np_cnp_sent) $(counter a rp_cnp_handled)"
}

marks_bring_notices() {
	local before sent handled
	on_arrival b "${MARKING[FAMILY]}"
	before=$(notices)
	run_pair ib_write_bw -F -n 16
	[[ $(notices) == "$before" ]] || fail "packets with no mark brought a CNP"
	run_pair ib_write_bw -F -n 16 --tclass $ECN_CAPABLE
	read -r sent handled <<<"$(notices)"
	((sent > ${before% *} && handled > ${before#* })) || fail "CNPs went from $before to $(notices)"
}

# falls_back PROGRAM RECEIVER: only the fast form of a train has a UDP checksum.
falls_back() {
	local dropped
	on_arrival "$2" "udp checksum != 0 counter drop"
	run_pair "$1" -F -m 1024 -s $MESSAGE_BYTES -n $MESSAGES -t 4
	dropped=$(on "$2" nft -j list ruleset | jq '.. | .counter? // empty | .bytes')
	((dropped > 0)) || fail "no train was sent in the fast form"
	((dropped < MESSAGES * MESSAGE_BYTES / 4)) || fail "$dropped bytes were sent in the fast form"
}

require create_network "$OURS" "$OURS"
check "ECN marks are answered with CNPs, over IPv4" marks_bring_notices
FAMILY=6 check "ECN marks are answered with CNPs, over IPv6" marks_bring_notices
check "writes fall back to plain packets" falls_back ib_write_bw b
check "read responses fall back to plain packets" falls_back ib_read_bw a
require create_network "$OURS"
require split_trains
check "a CNP slows the sender, and an idle QP has no timer" on b python3 -m unittest wire.test_requester
finish
