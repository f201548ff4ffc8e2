#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An unprivileged user pays for what it makes the kernel hold, and is refused past a limit.
source lib/test.sh

CGROUP=/sys/fs/cgroup/unprivileged
# The tests may lie under a home folder that is closed to others.
PROGRAM=/dev/shm/limits

create_cgroup() {
	echo +memory >"${CGROUP%/*}/cgroup.subtree_control" && mkdir "$CGROUP" &&
		echo 64M >"$CGROUP/memory.max"
}

as_nobody() (
	echo 0 >"$CGROUP/cgroup.procs"
	on a setpriv --reuid nobody --regid nogroup --clear-groups "$PROGRAM" "$1" "$CGROUP" "$(gid_index a)"
)

is_nearly_empty() {
	(($(<"$CGROUP/memory.current") < 16 << 20))
}

# The kernel meets a full cgroup with its OOM killer, which prints a stack trace.
huge_ring_is_contained() {
	local status=0 log
	as_nobody huge_ring || status=$?
	log=$(dmesg --read-clear)
	((status == 137)) || fail "the program ended with status $status"
	[[ $log == *"oom_memcg=/${CGROUP##*/},"* && $log != *global_oom* ]] || fail "$log"
	! grep -E -f kernel-reports <<<"$log" | grep -v 'Call Trace:' || fail "$log"
	wait_until is_nearly_empty
}

require create_network "$OURS"
require create_cgroup
require install limits "$PROGRAM"
check "rings are charged to the cgroup, and given back" as_nobody rings
check "a ring that outgrows the cgroup costs only its owner" huge_ring_is_contained
check "pinned pages count against the memlock limit" as_nobody pins
check "queues past the advertised sizes are refused" within 5 as_nobody sizes
check "more outstanding reads than advertised are refused" within 5 as_nobody reads
check "more members of a group than advertised are refused" within 5 as_nobody group_members
finish
