#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Loads under which other software stacks have stalled a CPU, or lost their connections.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nvme.sh
source lib/nvme.sh

BUSY_SECONDS=$(repeats 5 120)
RESETS=$(repeats 5 100)
DISCOVERIES=$(repeats 10 200)
QPS=$(repeats 200 1600)
PROGRAM_SECONDS=$(repeats "$PROGRAM_SECONDS" 600)
DELAYS=$(mktemp)

# Both hosts are the first namespace, where the NVMe drivers work.
name_hosts() {
	ip netns attach a $$ && ip netns attach b $$
}

# ticker CPU: records how many milliseconds late each tick is. It starts no program to wait.
ticker() {
	local before silence
	exec {silence}<>"$DELAYS.fifo"
	taskset -pc "$1" "$BASHPID"
	while :; do
		before=${EPOCHREALTIME/./}
		read -rt 0.2 -u "$silence" || true
		echo $(((${EPOCHREALTIME/./} - before) / 1000 - 200)) >>"$DELAYS"
	done
}

# connected_from HOST COMMAND...
connected_from() {
	trap 'stop_background_jobs; disconnect' EXIT
	connect_from "$1" 128
	"${@:2}"
	stop_background_jobs
	disconnect
	had_no_errors
	(($(counter a retry_exceeded_err) + $(counter b retry_exceeded_err) == 0))
}

# ib_core keeps the CQs that it makes for a first connection until their device goes.
fill_cq_pools() {
	local host
	for host in a b; do
		connect_from "$host" 128 >/dev/null && disconnect >/dev/null || return
	done
	wait_until has_no_connection
}

has_no_connection() {
	[[ ! $(rdma resource show qp type RC) ]]
}

# start_fio: verified I/O that goes on until stop_fio.
start_fio() {
	local before
	before=$(counter b rdma_recvs)
	rm -f "$DELAYS.stop"
	until [[ -e $DELAYS.stop ]]; do
		verified_io /dev/nvme*n1 8M 128
	done &
	fio_job=$!
	wait_until has_received_commands_since "$before"
}

has_received_commands_since() {
	(($(counter b rdma_recvs) > $1 + 100))
}

stop_fio() {
	touch "$DELAYS.stop"
	wait "$fio_job"
}

keeps_cpus_responsive() {
	local latest
	: >"$DELAYS"
	start_fio
	ticker 0 &
	ticker 1 &
	run_pair ib_write_bw -F -q 8 -s 65536 -D "$BUSY_SECONDS"
	stop_fio
	latest=$(sort -n "$DELAYS" | tail -n 1)
	((latest < 2000)) || fail "a tick was $latest ms late"
	(($(wc -l <"$DELAYS") > BUSY_SECONDS))
}

io_beside_hogs() {
	local cpu depth
	for cpu in 0 1; do
		taskset -c "$cpu" sh -c 'while :; do :; done' &
	done
	for depth in 1 32 128; do
		verified_io /dev/nvme*n1 "$(repeats 4M 32M)" "$depth" --loops "$(repeats 1 2)"
	done
}

resets_under_io() {
	local round
	start_fio
	for ((round = 0; round < RESETS; round++)); do
		nvme reset /dev/nvme0
		wait_until has_received_commands_since "$(counter b rdma_recvs)"
	done
	stop_fio
}

discovers() {
	local round
	for ((round = 0; round < DISCOVERIES; round++)); do
		nvme_from a discover | grep -F "$SUBSYSTEM"
	done
	had_no_errors
}

many_qps() {
	run_pair ib_write_bw -F -q "$QPS" -s 4096 -t 16 -n "$(repeats 32 100)"
	(($(counter a retry_exceeded_err) == 0))
}

report_latest_tick() {
	ktap_print_msg "the latest tick was $(sort -n "$DELAYS" | tail -n 1) ms late"
}

require create_devices
require name_hosts
require create_target
require fill_cq_pools
require mkfifo "$DELAYS.fifo"
CLIENT=b check "8 QPs and fio for $BUSY_SECONDS s stall no CPU, on one device" \
	leaves_nothing connected_from b keeps_cpus_responsive
report_latest_tick
if [[ ${FERRULE_SOAK-} ]]; then
	check "8 QPs and fio for $BUSY_SECONDS s stall no CPU, between two devices" \
		leaves_nothing connected_from a keeps_cpus_responsive
	report_latest_tick
fi
check "verified fio at three depths, with a hog on each CPU" leaves_nothing connected_from a io_beside_hogs
check "$RESETS controller resets under verified fio" leaves_nothing connected_from a resets_under_io
check "$DISCOVERIES discoveries with no pause" leaves_nothing discovers
check "ib_write_bw on $QPS QPs" leaves_nothing crosses_wire "$QPS" many_qps
finish
