#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Link groups: socket calls on moved connections, what stays on TCP, and the `ferrule` command.
source lib/test.sh
source lib/linkgroup.sh

echo_sample() {
	start_on b ./sample_echo server "${ADDRESS[b4]}" 18515
	wait_until listens_on_tcp $!
	run_on a ./sample_echo client "${ADDRESS[b4]}" 18515 | grep -E ' [1-9][0-9]+ on RDMA'
}

has_sample_server() {
	[[ $(on b rdma resource show cm_id) == *LISTEN*:7471* ]]
}

consumer_sample() {
	start_on b rdma_server -s "${ADDRESS[b4]}"
	wait_until has_sample_server
	on a modprobe ferrule_sample_ping local=0xc0000201 remote=0xc0000202
	wait $!
	dmesg | grep 'the answer has 16 bytes'
	rmmod ferrule_sample_ping
}

require create_link_groups "$OURS"
check "data arrives whole, before, during and after a move" cases sockets.Data
check "epoll, time-outs and signals" cases sockets.Waiting
check "connections that cannot move stay on TCP, and say why" cases policy.StaysOnTcp
check "the ferrule command" cases policy.Command
check "IPsec, tunnels, TCP-MD5 and the firewall" cases policy.Protected
check "iperf3, nginx, wrk, valkey and Python under ferrule run" cases programs.Programs
check "the sample client and server" echo_sample
check "the sample kernel consumer" consumer_sample
check "pre-shared keys" cases policy.Keys
check "a peer without link groups" cases policy.PlainPeer
check "a peer that oversteps the protocol" cases peer.Strangers
finish
