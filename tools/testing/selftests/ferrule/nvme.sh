#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over Fabrics: DMA keys, fast registration and SEND with invalidate, from kernel consumers.
# Also runs on the debug kernel.
source lib/test.sh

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
			ip link set "veth_$host" up &&
			rdma link add "rdma_$host" type "$OURS" netdev "veth_$host" &&
			wait_until gid_index "$host" >/dev/null || return
	done
}

create_target() {
	local subsystem=$TARGET/subsystems/$SUBSYSTEM port=$TARGET/ports/1
	mkdir -p "$subsystem/namespaces/1" "$port" &&
		echo 1 >"$subsystem/attr_allow_any_host" &&
		echo /dev/ram0 >"$subsystem/namespaces/1/device_path" &&
		echo 1 >"$subsystem/namespaces/1/enable" &&
		echo rdma >"$port/addr_trtype" &&
		echo ipv4 >"$port/addr_adrfam" &&
		echo "${ADDRESS[b4]}" >"$port/addr_traddr" &&
		echo 4420 >"$port/addr_trsvcid" &&
		ln -s "$subsystem" "$port/subsystems/"
}

has_disk() {
	compgen -G '/dev/nvme*n1' >/dev/null
}

connect_from() {
	nvme connect --transport rdma --nqn "$SUBSYSTEM" --traddr "${ADDRESS[b4]}" --trsvcid 4420 \
		--host-traddr "${ADDRESS[${1}4]}" --queue-size 32 --keep-alive-tmo $((10 * FERRULE_SLOWNESS))
	wait_until has_disk
}

disconnect() {
	nvme disconnect --nqn "$SUBSYSTEM"
}

verified_io_from() {
	trap disconnect EXIT
	connect_from "$1"
	fio --name verify --filename /dev/nvme*n1 --size "$(load 24M 2M)" --direct 1 --ioengine libaio \
		--iodepth 16 --rw randwrite --bssplit 512/10:4k/40:36k/30:256k/20 --iomem_align 512 \
		--randseed "$RANDOM" --verify crc32c --verify_fatal 1 --verify_state_save 0
	! dmesg | grep -E 'error recovery|I/O error|failed with status'
}

verified_io_over_the_wire() {
	local before
	before=$(counter b rcvd_pkts)
	verified_io_from a
	(($(counter b rcvd_pkts) > before + 100)) || fail "the I/O did not cross the veth"
}

require create_devices
require create_target
check "verified I/O between two devices" verified_io_over_the_wire
check "verified I/O on one device" verified_io_from b
# The port stays enabled until its device goes. Disabling it makes lockdep report
# an inversion within nvmet, between nvmet_config_sem and rdma_cm's handler_mutex.
finish
