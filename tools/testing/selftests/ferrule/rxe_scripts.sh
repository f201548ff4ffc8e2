#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With the modprobe.d file, scripts for rxe work unchanged. The kernel's own are among them.
source lib/test.sh

# kernel_selftest SCRIPT: each loads rdma_rxe first, and unloads it last.
kernel_selftest() {
	# Without udev, nothing else loads these.
	modprobe -a ib_uverbs rdma_ucm tun
	[[ ! -d /sys/module/ferrule_roce ]]
	timeout "$((3 * PROGRAM_SECONDS))" bash "$1"
	[[ ! -d /sys/module/ferrule_roce && ! -d /sys/module/rdma_rxe ]]
	! dmesg | grep 'rdma_rxe: loaded'
}

stands_in_for_rxe() {
	modprobe rdma_rxe
	[[ -d /sys/module/ferrule_roce ]]
	create_network rxe rxe
	[[ ! -d /sys/module/rdma_rxe ]]
	[[ $(gid_index a 4) == 1 && $(</sys/class/infiniband/rdma_a/parent) == veth_a ]]
	rping_works 3 100
	modprobe -r rdma_rxe
	[[ ! -d /sys/module/ferrule_roce ]]
	has_no_device a
}

# The kernel's script would pass without these files, since it has both ends on one device.
has_port_counters() {
	local counters
	counters=$(port_of a)/counters
	add_device b rxe
	rping_works 3 20000
	(($(<"$counters/port_xmit_data") > 60000 / 4))
	(($(<"$counters/port_xmit_data") == $(counter a sent_bytes) / 4))
	(($(<"$counters/port_rcv_data") == $(counter a rcvd_bytes) / 4))
	(($(<"$counters/port_xmit_packets") == $(counter a sent_pkts)))
	(($(<"$counters/port_rcv_packets") == $(counter a rcvd_pkts)))
	ip -n a link set veth_a down
	(($(<"$counters/link_downed") == 1))
}

link_type_loads_us() {
	create_network rxe
	[[ -d /sys/module/ferrule_roce && ! -d /sys/module/rdma_rxe ]]
}

require install -D -t /run/modprobe.d ferrule-replaces-rxe.conf
for script in ../rdma/*.sh; do
	# That one is slow, and mostly tests ib_core.
	[[ $script != *netns_names* || ${FERRULE_SOAK-} ]] || continue
	check "the kernel's ${script##*/}" kernel_selftest "$script"
done
check "modprobe, the parent attribute, GID 1 and modprobe -r" stands_in_for_rxe
check "type rxe loads Ferrule by itself" link_type_loads_us
check "the standard port counters count" has_port_counters
finish
