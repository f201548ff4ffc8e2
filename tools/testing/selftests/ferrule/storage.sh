#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Verified fio over NFS and SRP.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nvme.sh
source lib/nvme.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/nfs.sh
source lib/nfs.sh

LIO=/sys/kernel/config/target
SRP_PORT=5555

nfs_io() {
	start_nfs_server
	mount_nfs
	verified_io "$MOUNT/file" 8M 16
	umount "$MOUNT"
	stop_nfs_server
}

create_srp_target() {
	local disk=$LIO/core/iblock_0/disk guid group initiator
	modprobe -a ib_srpt target_core_iblock ib_srp
	# The guest's own folder of modules has no disk drivers.
	modprobe --dirname /.host sd_mod
	mkdir -p "$disk" "$LIO/srpt"
	echo udev_path=/dev/ram0 >"$disk/control"
	echo 1 >"$disk/enable"
	echo "$SRP_PORT" >"$LIO/srpt/discovery_auth/rdma_cm_port"
	guid=$(</sys/class/infiniband/rdma_b/node_guid)
	group=$LIO/srpt/$guid/$guid
	# Over rdma_cm, ib_srpt names an initiator after the address that it connected to.
	initiator=$group/acls/${ADDRESS[b4]}
	mkdir -p "$group/lun/lun_0"
	ln -s "$disk" "$group/lun/lun_0/disk"
	mkdir -p "$initiator/lun_0"
	ln -s "$group/lun/lun_0" "$initiator/lun_0/disk"
	echo 1 >"$group/enable"
}

# srp_io_from HOST
srp_io_from() {
	local guid
	guid=$(</sys/module/ib_srpt/parameters/srpt_service_guid)
	guid=${guid#0x}
	echo "id_ext=$guid,ioc_guid=$guid,src=${ADDRESS[${1}4]},dest=${ADDRESS[b4]}:$SRP_PORT" \
		>"/sys/class/infiniband_srp/srp-rdma_$1-1/add_target"
	wait_until test -b /dev/sda
	verified_io /dev/sda 8M 16
	had_no_errors
	echo 1 | tee /sys/class/srp_remote_ports/*/delete
	wait_until test ! -e /dev/sda
}

require create_network "$OURS" "$OURS"
check "verified I/O over NFS" crosses_wire 1000 nfs_io
require remove_network
require create_devices
check "an SRP target starts" create_srp_target
check "verified I/O over SRP, between two devices" crosses_wire 1000 srp_io_from a
check "verified I/O over SRP, on one device" srp_io_from b
finish
