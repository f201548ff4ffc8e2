#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Devices go in every way, at random moments, under a program that churns its QPs and MRs.
# Also runs on the debug kernel.
source lib/test.sh

SEED=${FERRULE_SEED:-1}
REMOVALS=$(repeats "$(load 20 8)" "$(load 1000 200)")
# The first rounds take the first four in turn, so that the briefest storm has them all.
WAYS=(delete_namespace unload_modules delete_netdev delete_link
	delete_link delete_link delete_link delete_both_links delete_both_links delete_both_links
	delete_both_links delete_both_links)
SUMMARY=$(mktemp)

delete_link() {
	local hosts=(a b)
	rdma link del "rdma_${hosts[RANDOM % 2]}"
}

# `rdma` looks a name up in a list that ib_core dumps by position, so it can miss one device
# while another goes.
delete_link_of() {
	local error
	error=$(rdma link del "rdma_$1" 2>&1) && return
	[[ $error == "Wrong device name"* ]] || fail "$error"
	rdma link del "rdma_$1"
}

delete_both_links() {
	delete_link_of a &
	delete_link_of b
	wait $!
}

delete_netdev() {
	ip -n a link del veth_a
	await_no_devices
}

delete_namespace() {
	ip netns del a
	await_no_devices
}

await_no_devices() {
	wait_until has_no_device a
	wait_until has_no_device b
}

# Only tasks that ask for it are affected.
configure_failing_allocations() {
	local kind
	for kind in /sys/kernel/debug/{failslab,fail_page_alloc}; do
		echo 0 >"$kind/verbose"
		echo N >"$kind/ignore-gfp-wait"
		echo Y >"$kind/task-filter"
		echo -1 >"$kind/times"
		echo 2 >"$kind/probability"
	done
	echo 0 >/sys/kernel/debug/fail_page_alloc/min-order
}

is_reading_its_input() {
	[[ $(<"/proc/$1/syscall") == '0 0x0 '* ]]
}

# Fails one of the first allocations of `rdma link add`, which are the driver's own.
try_adding_without_memory() {
	local commands adder
	exec {commands}> >(exec nsenter --net="/run/netns/$1" rdma --batch - 2>/dev/null)
	adder=$!
	wait_until is_reading_its_input "$adder"
	echo $((1 + RANDOM % 40)) >"/proc/$adder/fail-nth"
	echo "link add rdma_$1 type $OURS netdev veth_$1" >&"$commands"
	exec {commands}>&-
	wait "$adder" || ((++refused_devices))
}

restore_network() {
	local host
	if [[ $way == delete_netdev || $way == delete_namespace ]]; then
		# shellcheck disable=SC2119 # The devices are added below.
		create_network
		# Late and lost packets keep requests outstanding, and retry timers running.
		on a tc qdisc add dev veth_a root netem delay 1ms loss 2% seed "$RANDOM"
	fi
	for host in a b; do
		if has_no_device "$host" && ((failing)) && [[ -d /sys/module/${OUR_MODULES[0]} ]]; then
			try_adding_without_memory "$host"
		fi
		has_device "$host" || add_device "$host" "$OURS"
	done
}

start_churn() {
	local seed=$RANDOM
	coproc CHURN { exec ./churn "$seed" "$failing" rdma_a "$(gid_index a)" rdma_b "$(gid_index b)"; }
	churn=$CHURN_PID churn_input=${CHURN[1]}
	read -r -t "$PROGRAM_SECONDS" -u "${CHURN[0]}" || fail "no traffic got through"
	# Waiting for a line that never comes is a pause that starts no process.
	read -r -t "0.$((RANDOM % 2))$((RANDOM % 10))1" -u "${CHURN[0]}" || true
}

one_round() {
	local killed=$((RANDOM % 3 == 0)) status=0 host
	start_churn
	((killed == 0)) || kill -KILL "$churn"
	within 5 "$way"
	((ELAPSED_MS <= slowest)) || slowest=$ELAPSED_MS
	((killed)) || exec {churn_input}>&-
	wait "$churn" 2>/dev/null || status=$?
	((status == (killed ? 137 : 0))) || fail "churn ended with status $status"
	for host in a b; do
		has_device "$host" || ((++removed))
	done
}

storm() {
	local round=0 removed=0 slowest=0 refused_devices=0 failing=0 way=delete_netdev
	RANDOM=$SEED
	[[ $FERRULE_KERNEL != debug ]] || configure_failing_allocations
	while ((removed < REMOVALS)); do
		[[ $FERRULE_KERNEL != debug ]] || failing=$((round % 2))
		restore_network
		way=${WAYS[round < 4 ? round : RANDOM % ${#WAYS[@]}]}
		echo "storm: seed $SEED, round $((++round)), $removed removed, slowest $slowest ms: $way" >/dev/kmsg
		one_round
	done
	echo "$removed devices removed in $round rounds, the slowest in $slowest ms;" \
		"$refused_devices refused for lack of memory" >"$SUMMARY"
}

check "a storm of $REMOVALS removals, with seed $SEED" storm
ktap_print_msg "$(<"$SUMMARY")"
finish
