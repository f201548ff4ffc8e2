#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Our limits are at least rxe's. Each can be reached, and one more is refused with nothing logged.
source lib/test.sh

# limits_of HOST: lines of a name and a decimal number. rxe claims 64 P_Keys, but its table has one.
limits_of() {
	local name value
	ibv_devinfo -v -d "rdma_$1" | grep -E '^\s+(max_|gid_tbl_len|pkey_tbl_len)' | grep -v max_pkeys | tr -d : |
		while read -r name value _; do
			[[ $value != [0-9]* ]] || printf '%s %u\n' "$name" "$value"
		done | sort
}

are_at_least_rxes() {
	join <(limits_of a) <(limits_of b) |
		awk '{ print } $2 < $3 { print "too low:", $1; low = 1 } END { exit low || NR < 25 }'
}

# The connection manager has a PD, a CQ and an MR. Its QP is on top of the limit.
in_use() {
	case $1 in
	max_pd | max_cq) rdma -j resource show rdma_a | jq ".[0].${1#max_}" ;;
	max_mr) rdma -j resource show rdma_a | jq '.[0].pd' ;;
	*) echo 0 ;;
	esac
}

reaches() {
	dmesg --clear
	leaves_nothing on a ./capacity "$1" "$(in_use "$1")"
	logged_nothing
}

require create_network "$OURS" rxe
check "no limit is below rxe's" are_at_least_rxes
require rdma link del rdma_b
for limit in max_cqe max_send_wr max_recv_wr max_srq_wr max_srq_sge max_mcast_grp; do
	check "$limit" reaches "$limit"
done
if [[ ${FERRULE_SOAK-} ]]; then
	# Each ring is a mapping.
	require sysctl -qw vm.max_map_count=4000000
	for limit in max_pd max_ah max_mw max_mr max_cq max_srq max_qp max_total_mcast_qp_attach; do
		check "$limit" reaches "$limit"
	done
fi
finish
