#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `ferrule why`, `ferrule inject`, per-QP counters and tracepoints.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/consumer.sh
source lib/consumer.sh

# The tests may lie under a home folder that is closed to others.
COPIES=/dev/shm

as() {
	on a setpriv --reuid "$1" --regid nogroup --clear-groups "$COPIES/$2" "${@:3}"
}

records_of() {
	as "$1" ferrule why --json --last 1000 | jq length
}

each_user_sees_its_own() {
	install verbs "$(type -P ferrule)" "$COPIES"
	(($(records_of nobody) == 0))
	FERRULE_CASES="RC READ with a wrong key" as nobody verbs remote_errors \
		rdma_a "$(gid_index a)" rdma_b "$(gid_index b)" >/dev/null
	(($(records_of nobody) > 0 && $(records_of daemon) == 0 && $(records_of root) > 9))
	refuses "CAP_NET_ADMIN" as nobody ferrule inject rdma_a fatal
}

# refuses WORDS COMMAND...
refuses() {
	local output
	! output=$("${@:2}" 2>&1) || fail "it took: ${*:2}"
	[[ $output == *"$1"* ]] || fail "$output"
}

bad_injections_are_refused() {
	refuses "no device of that name" ferrule inject nothing fatal
	refuses "no QP of that number" ferrule inject rdma_a --qp 0x99999 rnr
	refuses "of a whole device" ferrule inject rdma_a --qp 1 fatal
	refuses "QP 1" ferrule inject rdma_a --qp 1 qp-error
	refuses "percentage" ferrule inject rdma_a loss 101
}

# A kernel consumer's IDs and buffers are pointers.
kernel_failures_show_no_address() {
	local records
	consumer bad_requests
	records=$(ferrule why --json --last 1000)
	jq -e 'length <= 512 and (map(select(.owner == "ferrule_consumer" and .status)) |
		length > 10 and all(has("wr-id") | not))' <<<"$records"
	! jq -r '.. | .cause? // empty' <<<"$records" | grep -E '[0-9a-f]{11}|changing key|when it was used'
}

traces_a_connection() {
	local event trace=/run/trace
	trace-cmd start -e ferrule
	rping_works 1 100
	rdma link del rdma_a
	trace-cmd stop
	trace-cmd extract -o "$trace.dat" &>/dev/null
	trace-cmd reset
	trace-cmd report -i "$trace.dat" >"$trace"
	for event in 'post_send: +rdma_b qp=[0-9]+ READ length=100 flags=SIGNALED' \
		'post_recv: +rdma_a qp=[0-9]+ length=16' 'completion: +rdma_b .* status=SUCCESS' \
		'packet_sent: +rdma_b opcode=0x0c' 'packet_received: +rdma_a opcode=0x0c' \
		'qp_state: +rdma_a .* RTR -> RTS' 'teardown: +rdma_a qp=[0-9]+ timers and work ended' \
		'teardown: +rdma_a qp=0 unregister'; do
		grep -qE "ferrule_$event" "$trace" || fail "no $event in: $(<"$trace")"
	done
}

# A failure is for `ferrule why`, so that nobody can fill the kernel's log with them.
failures_are_not_logged() {
	dmesg --clear
	verbs explanations
	! dmesg | grep .
}

require create_network "$OURS" "$OURS"
check "explanations, between two devices, and none in the kernel's log" failures_are_not_logged
SERVER=a check "explanations, on one device" verbs explanations
check "injection, between two devices" verbs injection
SERVER=a check "injection, on one device" verbs injection
check "each user sees its own records, and only root injects" each_user_sees_its_own
check "bad injections are refused" bad_injections_are_refused
check "a kernel consumer's failures show no address" kernel_failures_show_no_address
check "tracepoints follow a connection to its end" traces_a_connection
finish
