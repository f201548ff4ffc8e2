# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Driving the kernel consumer in modules/.

# consumer GROUP: runs a group of its cases from $CLIENT to $SERVER.
consumer() {
	[[ -d /sys/module/ferrule_consumer ]] || modprobe ferrule_consumer
	echo "$1 rdma_$CLIENT rdma_$SERVER" >/sys/module/ferrule_consumer/parameters/run ||
		fail "$(dmesg | grep ferrule_consumer:)"
}

# logs_each_leak LOG: the core has named the QPs that the consumer says it leaked, once each.
logs_each_leak() {
	local leaked reset
	leaked=$(sed -nE 's/.* (\w+): leaking QP ([0-9]+).*/\1 \2 ferrule_consumer/p' <<<"$1" | sort)
	reset=$(sed -nE 's/.* (\w+): reset QP ([0-9]+), which (.*) left behind.*/\1 \2 \3/p' <<<"$1" | sort)
	[[ $leaked && $leaked == "$reset" ]] || fail "leaked: $leaked; reset: $reset"
}
