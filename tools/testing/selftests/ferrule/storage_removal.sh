#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NFS and NVMe over Fabrics lose their device in mid-I/O, and get it back.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nvme.sh
source lib/nvme.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nfs.sh
source lib/nfs.sh

NFS_ROUNDS=$(repeats "$(load 2 1)" 20)
# Disabling a port, in the third round, makes lockdep report an inversion within nvmet.
NVME_ROUNDS=$(repeats "$(load 3 1)" 50)
PROGRESS=/run/progress
TRACING=/sys/kernel/tracing
TIMES=$(mktemp) RETRIES=$(mktemp)

timed() {
	within 5 "$@"
	echo "$ELAPSED_MS" >>"$TIMES"
}

report_slowest() {
	ktap_print_msg "the slowest step took $(sort -n "$TIMES" | tail -n 1) ms"
	: >"$TIMES"
}

# The copies go past the client's cache.
write_and_read_back() {
	dd if=/run/written of="$MOUNT/file" bs=256K oflag=direct conv=notrunc status=none &&
		dd if="$MOUNT/file" of=/run/read bs=256K iflag=direct status=none
}

trace_connections() {
	[[ -d $TRACING/events ]] || mount -t tracefs tracefs "$TRACING"
	echo 'status == -22' >"$TRACING/events/sunrpc/rpc_connect_status/filter"
	echo 1 >"$TRACING/events/sunrpc/rpc_connect_status/enable"
}

# The client reconnects at once, and may pick the device that is going. rdma_cm then refuses to go
# on with EINVAL, which sunrpc hands to the program. Only an error from there is tried again.
write_and_verify() {
	local size error
	size=$(load 1M 64K)
	until [[ -e $PROGRESS.stop ]]; do
		head -c "$size" /dev/urandom >/run/written
		if ! error=$(write_and_read_back 2>&1); then
			[[ $error == *"Invalid argument" ]] || fail "$error"
			grep -q rpc_connect_status "$TRACING/trace" || fail "not from connecting: $error"
			: >"$TRACING/trace"
			echo >>"$RETRIES"
			write_and_read_back
		fi
		cmp /run/read /run/written
		cmp "$EXPORT/file" /run/written
		echo >>"$PROGRESS"
	done
}

has_passed() {
	(($(wc -l <"$PROGRESS") >= $1))
}

# The pass under way may have been nearly done, so only the next one proves anything.
await_new_pass() {
	local wanted=$(($(wc -l <"$PROGRESS") + 2))
	# The client backs off between its attempts to connect.
	wait_until has_passed "$wanted" || wait_until has_passed "$wanted"
}

nfs_carries_on() {
	local round writer
	create_network "$OURS" "$OURS"
	start_nfs_server
	trace_connections
	mount_nfs
	: >"$PROGRESS"
	write_and_verify &
	writer=$!
	await_new_pass
	for ((round = 0; round < NFS_ROUNDS; round++)); do
		timed rdma link del rdma_a
		add_device a "$OURS"
		await_new_pass
		(($(counter a sent_pkts) > 10)) || fail "the I/O did not use the new device"
	done
	touch "$PROGRESS.stop"
	wait "$writer"
	umount "$MOUNT"
	stop_nfs_server
}

enable_port() {
	ln -s "$TARGET/subsystems/$SUBSYSTEM" "$TARGET/ports/1/subsystems/"
}

disable_port() {
	rm "$TARGET/ports/1/subsystems/$SUBSYSTEM"
}

delete_links() {
	timed rdma link del rdma_a
	timed rdma link del rdma_b
}

has_carried_io_since() {
	(($(counter b rcvd_pkts) > $1 + 300))
}

# nvme_round COMMAND: COMMAND cuts the connection under fio.
nvme_round() {
	local before
	connect_from a
	before=$(counter b rcvd_pkts)
	fio --name load --filename /dev/nvme*n1 --direct 1 --ioengine libaio --iodepth 8 --rw randrw \
		--bs 16k --time_based --runtime "$PROGRAM_SECONDS" &>/dev/null &
	wait_until has_carried_io_since "$before"
	"$@"
	timed disconnect
	stop_background_jobs
	has_no_device a || delete_links
	timed unload_modules
	add_devices
	[[ -e $TARGET/ports/1/subsystems/$SUBSYSTEM ]] || enable_port
}

nvme_comes_back() {
	local round ways=(delete_links true "timed disable_port")
	remove_network
	create_devices
	# A listener on any address outlasts its devices.
	create_target 0.0.0.0
	for ((round = 0; round < NVME_ROUNDS; round++)); do
		# shellcheck disable=SC2086 # A way is a command with its arguments.
		nvme_round ${ways[round % 3]}
	done
	connect_from a
	disconnect
}

check "an NFS mount carries on across $NFS_ROUNDS deletions of its device" nfs_carries_on
report_slowest
ktap_print_msg "$(wc -l <"$RETRIES") transfers met EINVAL and were repeated"
check "NVMe-oF is cut, unloaded and set up again $NVME_ROUNDS times" nvme_comes_back
report_slowest
finish
