# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# An NFS server on host b, and its mount over RDMA on host a.

EXPORT=/run/export MOUNT=/run/mount-point PIPES=/run/pipes

start_nfs_server() {
	modprobe -a nfsd rpcrdma
	mkdir -p "$EXPORT" "$MOUNT"
	mount -t tmpfs tmpfs "$EXPORT"
	on b mount -t nfsd nfsd /proc/fs/nfsd
	on b exportfs -o rw,fsid=0,insecure,no_root_squash "${ADDRESS[a4]}:$EXPORT"
	# nfsdcld knows of no earlier client, which spares us the grace period.
	on b mount --mkdir -t rpc_pipefs rpc_pipefs "$PIPES"
	on b nfsdcld --pipefsdir "$PIPES" --storagedir /run/nfsdcld
	on b rpc.mountd --no-nfs-version 3
	on b rpc.nfsd --no-nfs-version 3 --rdma=20049 2
}

stop_nfs_server() {
	on b rpc.nfsd 0
	kill "$(pidof rpc.mountd)" "$(pidof nfsdcld)"
	on b exportfs -ua
	umount --lazy /proc/fs/nfsd "$PIPES"
}

# Without fatal_neterrors=none, a mount in a namespace gets EIO while it has no device.
mount_nfs() {
	on a mount -t nfs4 -o proto=rdma,port=20049,fatal_neterrors=none "${ADDRESS[b4]}:/" "$MOUNT"
}
