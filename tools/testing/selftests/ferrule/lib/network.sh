# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Two hosts, `a` and `b`: namespaces joined by veth, with the netdev veth_HOST and
# the RDMA device rdma_HOST. Only one RoCE stack can own a namespace's UDP port.

# FERRULE_LINK_TYPE=rxe puts rxe in our place, to try out a test.
OURS=${FERRULE_LINK_TYPE:-ferrule}
if [[ $OURS == rxe ]]; then
	OUR_MODULES=(rdma_rxe)
else
	OUR_MODULES=(ferrule_roce ferrule_core ferrule_kapi)
fi

: "${FERRULE_KERNEL:=stock}"
export FERRULE_SLOWNESS=1
[[ $FERRULE_KERNEL == stock ]] || FERRULE_SLOWNESS=10

declare -A ADDRESS=([a4]=192.0.2.1 [b4]=192.0.2.2 [a6]=2001:db8::1 [b6]=2001:db8::2)
# The same addresses as sysfs spells them.
declare -A GID=(
	[a4]=0000:0000:0000:0000:0000:ffff:c000:0201 [a6]=2001:0db8:0000:0000:0000:0000:0000:0001
	[b4]=0000:0000:0000:0000:0000:ffff:c000:0202 [b6]=2001:0db8:0000:0000:0000:0000:0000:0002
)
declare -A MAC=([a]=02:00:00:00:00:0a [b]=02:00:00:00:00:0b)

# The hosts and the IP version that programs use.
CLIENT=a SERVER=b FAMILY=4

fail() {
	echo "$*" >&2
	return 1
}

# wait_until COMMAND...: fails if COMMAND has not succeeded after 15 s on the stock kernel.
wait_until() {
	local deadline=$((SECONDS + 15 * FERRULE_SLOWNESS))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
		sleep 0.05
	done
}

# on HOST COMMAND...
on() {
	nsenter --net="/run/netns/$1" "${@:2}"
}

port_of() {
	echo "/sys/class/infiniband/rdma_$1/ports/1"
}

has_device() {
	[[ -e /sys/class/infiniband/rdma_$1 ]]
}

has_no_device() {
	! has_device "$1"
}

# gid_index HOST [FAMILY]
gid_index() {
	local entry gid
	for entry in "/sys/class/infiniband/rdma_$1/ports/1/gids/"?; do
		read -r gid 2>/dev/null <"$entry" || continue
		[[ $gid == "${GID[$1${2:-$FAMILY}]}" ]] || continue
		echo "${entry##*/}"
		return 0
	done
	return 1
}

# counter HOST NAME
counter() {
	cat "$(port_of "$1")/hw_counters/$2"
}

port_state_is() {
	[[ $(<"$(port_of "$1")/state") == *": $2" ]]
}

await_port() {
	wait_until port_state_is "$1" ACTIVE &&
		wait_until gid_index "$1" 4 >/dev/null &&
		wait_until gid_index "$1" 6 >/dev/null
}

# add_device HOST TYPE
add_device() {
	on "$1" rdma link add "rdma_$1" type "$2" netdev "veth_$1" && await_port "$1"
}

add_host() {
	ip -n "$1" -batch - <<-END
		link set lo up
		address add ${ADDRESS[${1}4]}/24 dev veth_$1
		address add ${ADDRESS[${1}6]}/64 dev veth_$1 nodad
		link set veth_$1 up
	END
}

remove_network() {
	local host
	for host in a b; do
		# It may be on its way out already, along with its netdev.
		rdma link del "rdma_$host" 2>/dev/null || wait_until has_no_device "$host" || return
	done
	for host in a b; do
		[[ ! -e /run/netns/$host ]] || ip netns del "$host" || return
	done
}

# create_network [TYPE_OF_A [TYPE_OF_B]]: replaces any earlier one. A host with no type has no device.
create_network() {
	remove_network &&
		modprobe -a ib_uverbs rdma_ucm &&
		ip -batch - <<-END &&
			netns add a
			netns add b
			link add veth_a address ${MAC[a]} mtu 9000 netns a type veth \
				peer veth_b address ${MAC[b]} mtu 9000 netns b
		END
		add_host a && add_host b &&
		{ [[ -z ${1-} ]] || add_device a "$1"; } &&
		{ [[ -z ${2-} ]] || add_device b "$2"; }
}

# Makes each packet of a train cross the veth by itself, as on a real wire.
split_trains() {
	on a ethtool -K veth_a tx-udp-segmentation off tx-gso-list off &&
		on b ethtool -K veth_b tx-udp-segmentation off tx-gso-list off
}

unload_modules() {
	local module
	for module in "${OUR_MODULES[@]}"; do
		[[ ! -d /sys/module/$module ]] || rmmod "$module" || return
	done
}

# for_each_path FUNCTION: calls FUNCTION with a path's name, for every way to reach our device.
for_each_path() {
	require create_network "$OURS" "$OURS"
	for FAMILY in 4 6; do
		CLIENT=a SERVER=b "$1" "ferrule to ferrule, IPv$FAMILY"
		CLIENT=a SERVER=a "$1" "on one device, IPv$FAMILY"
	done
	require create_network "$OURS" rxe
	for FAMILY in 4 6; do
		CLIENT=a SERVER=b "$1" "ferrule to rxe, IPv$FAMILY"
		CLIENT=b SERVER=a "$1" "rxe to ferrule, IPv$FAMILY"
	done
	FAMILY=4
}
