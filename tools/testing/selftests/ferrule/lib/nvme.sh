# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# An NVMe-oF target on rdma_b, with a RAM disk, and its host.

SUBSYSTEM=nqn.2014-08.org.example:ferrule
TARGET=/sys/kernel/config/nvmet

# The NVMe drivers use only the first namespace, so both ends of the veth stay there.
create_devices() {
	local host
	modprobe -a nvme_rdma nvmet_rdma && modprobe brd rd_nr=1 rd_size=32768 &&
		ip link add veth_a mtu 9000 type veth peer veth_b mtu 9000 || return
	for host in a b; do
		echo 1 >"/proc/sys/net/ipv4/conf/veth_$host/accept_local" &&
			ip address add "${ADDRESS[${host}4]}/24" dev "veth_$host" &&
			ip link set "veth_$host" up || return
	done
	add_devices
}

add_devices() {
	local host
	for host in a b; do
		rdma link add "rdma_$host" type "$OURS" netdev "veth_$host" &&
			wait_until gid_index "$host" >/dev/null || return
	done
}

# create_target [ADDRESS]
create_target() {
	local subsystem=$TARGET/subsystems/$SUBSYSTEM port=$TARGET/ports/1
	mkdir -p "$subsystem/namespaces/1" "$port" &&
		echo 1 >"$subsystem/attr_allow_any_host" &&
		echo /dev/ram0 >"$subsystem/namespaces/1/device_path" &&
		echo 1 >"$subsystem/namespaces/1/enable" &&
		echo rdma >"$port/addr_trtype" &&
		echo ipv4 >"$port/addr_adrfam" &&
		echo "${1:-${ADDRESS[b4]}}" >"$port/addr_traddr" &&
		echo 4420 >"$port/addr_trsvcid" &&
		ln -s "$subsystem" "$port/subsystems/"
}

has_disk() {
	compgen -G '/dev/nvme*n1' >/dev/null
}

# nvme_from HOST COMMAND [OPTION]...
nvme_from() {
	nvme "$2" --transport rdma --traddr "${ADDRESS[b4]}" --trsvcid 4420 \
		--host-traddr "${ADDRESS[${1}4]}" "${@:3}"
}

# connect_from HOST [QUEUE_SIZE]
connect_from() {
	nvme_from "$1" connect --nqn "$SUBSYSTEM" --queue-size "${2:-32}" \
		--keep-alive-tmo $((10 * FERRULE_SLOWNESS))
	wait_until has_disk
}

disconnect() {
	nvme disconnect --nqn "$SUBSYSTEM"
}

had_no_errors() {
	! dmesg | grep -E 'error recovery|I/O error|failed with status|timeout|rejected'
}
