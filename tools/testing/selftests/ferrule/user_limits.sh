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

huge_ring_is_refused() {
	as_nobody huge_ring
	wait_until is_nearly_empty
}

require create_network "$OURS"
require create_cgroup
require install limits "$PROGRAM"
check "rings are charged to the cgroup, and given back" as_nobody rings
check "a ring that outgrows the cgroup is refused" huge_ring_is_refused
check "pinned pages count against the memlock limit" as_nobody pins
check "queues past the advertised sizes are refused" within 5 as_nobody sizes
check "more outstanding reads than advertised are refused" within 5 as_nobody reads
check "more members of a group than advertised are refused" within 5 as_nobody group_members
finish
