# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every test sources: KTAP results that also watch the kernel's log.

# shellcheck source=/dev/null
source ../kselftest/ktap_helpers.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/network.sh
source lib/network.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/programs.sh
source lib/programs.sh

KMEMLEAK=/sys/kernel/debug/kmemleak
CHECK_OUTPUT=$(mktemp)

# Prints what the kernel has logged since the last call, and fails if that holds a report.
kernel_log_is_clean() {
	local log
	log=$(dmesg --read-clear)
	grep -qE -f kernel-reports <<<"$log" || return 0
	echo "$log"
	return 1
}

# The guest's root file system may cause one line at any time.
logged_nothing() {
	! dmesg | grep -v 'evm: overlay not supported'
}

# check NAME COMMAND...: one result. COMMAND runs in a subshell under `set -e`, and
# passes if it succeeds and the kernel reports nothing.
check() {
	local name=$1 status
	shift
	[[ $name == *"${FERRULE_CHECKS-}"* ]] || return 0
	(
		set -eE -o pipefail
		trap 'echo "${BASH_SOURCE[0]}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
		trap stop_background_jobs EXIT
		"$@"
	) &>"$CHECK_OUTPUT"
	status=$?
	kernel_log_is_clean >>"$CHECK_OUTPUT" || status=1
	if ((status == 0)); then
		ktap_test_pass "$name"
	else
		sed 's/^/# /' "$CHECK_OUTPUT"
		ktap_test_fail "$name"
	fi
}

# For set-up that later checks cannot do without.
require() {
	"$@" || ktap_exit_fail_msg "failed: $*"
}

unloads_cleanly() {
	remove_network
	unload_modules
	[[ $FERRULE_KERNEL == debug ]] || return 0
	# kmemleak suspects only objects that are 5 s old and that two scans have seen unchanged.
	echo scan >"$KMEMLEAK"
	sleep 5
	echo scan >"$KMEMLEAK"
	! grep . "$KMEMLEAK"
}

finish() {
	FERRULE_CHECKS='' check "everything unloads cleanly" unloads_cleanly
	ktap_set_plan $((KTAP_TESTNO - 1))
	ktap_finished
}

ktap_print_header
dmesg --clear
# A scan that starts by itself would stall whichever check is running.
[[ $FERRULE_KERNEL != debug ]] || echo scan=off >"$KMEMLEAK"
