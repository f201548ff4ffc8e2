#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A kernel consumer that posts bad requests, does not drain, and leaks its QPs.
# Also runs on the debug kernel.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/consumer.sh
source lib/consumer.sh

# ib_core warns, with a stack trace, for each kind of object that is left on a device.
has_only_leak_warnings() {
	local warnings reports
	warnings=$(grep -c 'WARNING: .* rdma_restrack_clean' <<<"$1")
	reports=$(grep -cE -f kernel-reports <<<"$1")
	((reports == 2 * warnings)) || fail "$1"
}

is_retrying() {
	(($(counter a rcvd_rnr_err) > 2))
}

# ib_core drops a device's name before the driver's last step.
has_reset_leaks() {
	logs_each_leak "$(dmesg)" 2>/dev/null
}

# leaks_survive COMMAND...: COMMAND takes away both devices.
leaks_survive() {
	create_network "$OURS" "$OURS"
	consumer leak
	wait_until is_retrying
	consumer leaks_wait
	"$@"
	wait_until has_reset_leaks
	[[ ! -d /sys/module/ferrule_consumer ]] || consumer leaks_are_dead
	# A timer or work that outlived the removal would now run in code that has gone.
	unload_modules
	has_only_leak_warnings "$(dmesg --read-clear)"
}

delete_links() {
	rdma link del rdma_a
	rdma link del rdma_b
}

# Losing the netdev flushes what is left, into armed CQs whose handlers have gone.
unload_consumer_and_delete_netdev() {
	rmmod ferrule_consumer
	has_reset_leaks
	ip -n a link del veth_a
	wait_until has_no_device a
	wait_until has_no_device b
}

require create_network "$OURS" "$OURS"
for SERVER in b a; do
	path="between two devices"
	[[ $SERVER == b ]] || path="on one device"
	check "requests flush once and in order, and draining returns, $path" consumer flush
	check "destroy leaves no completion, timer or work, $path" consumer destroy
	check "a bad request fails by itself, $path" consumer bad_requests
	check "fast registration and invalidation, $path" consumer registration
done
SERVER=b
check "leaked QPs are reset by link deletion" leaks_survive delete_links
check "leaked QPs are reset by netdev removal" leaks_survive ip -n a link del veth_a
check "leaked QPs are reset by module exit" leaks_survive rmmod "${OUR_MODULES[0]}"
check "leaked QPs are reset when their owner is unloaded" leaks_survive unload_consumer_and_delete_netdev
finish
