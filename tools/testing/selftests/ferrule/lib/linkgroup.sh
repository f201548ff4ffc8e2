# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The hosts of network.sh with a second path between them, and link groups on both.
# The second path has the netdev veth2_HOST and the RDMA device rdma2_HOST.

OUR_MODULES=(ferrule_linkgroup "${OUR_MODULES[@]}")
declare -A SECOND_ADDRESS=([a]=198.51.100.1 [b]=198.51.100.2)

add_second_path() {
	local host
	ip link add veth2_a mtu 9000 netns a type veth peer veth2_b mtu 9000 netns b || return
	for host in a b; do
		ip -n "$host" address add "${SECOND_ADDRESS[$host]}/24" dev "veth2_$host" &&
			ip -n "$host" link set "veth2_$host" up &&
			on "$host" rdma link add "rdma2_$host" type "$1" netdev "veth2_$host" || return
	done
}

has_no_second_device() {
	[[ ! -e /sys/class/infiniband/rdma2_a && ! -e /sys/class/infiniband/rdma2_b ]]
}

# shows HOST FILTER: whether a jq filter holds for `ferrule show`.
shows() {
	on "$1" ferrule show --json | jq -e "$2" >/dev/null
}

# create_link_groups TYPE: two paths of that device type, whose IPv4 addresses are endpoints.
create_link_groups() {
	local host
	remove_network && wait_until has_no_second_device &&
		create_network "$1" "$1" && add_second_path "$1" || return
	export FERRULE_DEVICE_TYPE=$1
	for host in a b; do
		# On a busy machine, replacing the devices can outlast the default time-out.
		on "$host" ferrule set --timeout 600 &&
			on "$host" ferrule endpoint add "${ADDRESS[${host}4]}" 2>/dev/null &&
			on "$host" ferrule endpoint add "${SECOND_ADDRESS[$host]}" 2>/dev/null &&
			wait_until shows "$host" '.endpoints | all(.device)' || return
	done
}

# cases MODULE.CLASS...: runs test cases from linkgroup/.
cases() {
	python3 -m unittest --verbose --durations 0 "${@/#/linkgroup.test_}"
}
