#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A network card is unplugged, and the peer is reset, rebooted and powered off.
# Needs a second guest.
source lib/test.sh
# shellcheck source=tools/testing/selftests/ferrule/lib/consumer.sh
source lib/consumer.sh

# rdma_cm gives up on a silent peer after 8 ACK time-outs.
SILENCE_SECONDS=30
TIMES=$(mktemp)

on_peer() {
	"$FERRULE_ASK" peer "cd ${PWD@Q}; source lib/network.sh; source lib/programs.sh
		source lib/consumer.sh; $(declare -f attach_card has_two_listeners start_servers leak_and_stop); $*"
}

host() {
	"$FERRULE_ASK" host "$1"
}

attach_card() {
	modprobe -a virtio_net ib_uverbs rdma_ucm
	wait_until test -e /sys/class/net/eth0
	ip address add "${ADDRESS[${1}4]}/24" dev eth0
	ip link set eth0 up
	rdma link add "rdma_$1" type "$OURS" netdev eth0
	wait_until port_state_is "$1" ACTIVE
	wait_until gid_index "$1" >/dev/null
}

has_two_listeners() {
	(($(rdma resource show cm_id | grep -c LISTEN) == 2))
}

start_servers() {
	setsid --fork rping -s -P -a "${ADDRESS[b4]}" -S 4096 &>/dev/null
	setsid --fork ./cm_writer --listen "${ADDRESS[b4]}" &>/dev/null
	wait_until has_two_listeners
}

connects() {
	local pings
	pings=$(timeout "$PROGRAM_SECONDS" rping -c -a "${ADDRESS[b4]}" -V -v -C 5 -S 4096)
	(($(grep -c '^ping data' <<<"$pings") == 5)) || fail "rping did not finish: $pings"
}

# A new device counts its QPs from the start again, and the CM rejects a number that it still
# knows from the lost connection as stale. The next attempt has another.
connects_again() {
	connects || connects
}

has_no_ids() {
	[[ -z $(rdma resource show cm_id) ]]
}

request_and_wait() {
	host "$1"
	wait "$2"
}

# survives SECONDS REQUEST: under traffic, the program gets an error in time and cleans up.
# The time includes the round trip to the host.
survives() {
	local before client
	before=$(counter a rcvd_pkts)
	timeout -k 5 $((2 * PROGRAM_SECONDS)) ./cm_writer "${ADDRESS[b4]}" &
	client=$!
	wait_until has_received_since a "$before"
	within "$1" request_and_wait "$2" "$client"
	echo "$2: the program had its error and ended after $ELAPSED_MS ms" >>"$TIMES"
	has_no_ids
}

survives_unplugging() {
	survives 20 unplug
	wait_until has_no_device a
	host plug
	attach_card a
	connects_again
}

peer_log_is_clean() {
	! grep -aE -f kernel-reports <<<"$1" || fail "$1"
}

survives_reset_of_peer() {
	survives "$SILENCE_SECONDS" reset-peer
	peer_log_is_clean "$(host await-peer-end)"
	host boot-peer
	on_peer "attach_card b; start_servers"
	connects_again
}

# leak_and_stop MAGIC: calls reboot(2), as init does last of all.
leak_and_stop() {
	create_network "$OURS" "$OURS"
	consumer leak
	consumer send_at_shutdown
	consumer leaks_wait
	setsid --fork python3 -c "import ctypes, time; time.sleep(1); ctypes.CDLL(None).reboot($1)"
}

# shutdown_resets_leaks MAGIC LAST_WORDS
shutdown_resets_leaks() {
	local log
	on_peer leak_and_stop "$1"
	log=$(host await-peer-end)
	peer_log_is_clean "$log"
	logs_each_leak "$log"
	[[ $log == *"sent a message during shutdown"*"left behind"*"$2"* ]] || fail "$log"
}

power_off_resets_leaks() {
	host boot-peer
	shutdown_resets_leaks 0x4321fedc "Power down"
}

require attach_card a
require on_peer "attach_card b; start_servers"
check "rping crosses virtio-net" connects
check "the peer is reset in mid-traffic, and comes back" survives_reset_of_peer
check "the card is unplugged in mid-traffic, and plugged in again" survives_unplugging
sed 's/^/# /' "$TIMES"
check "a reboot resets leaked QPs, after storage has shut down" \
	shutdown_resets_leaks 0x01234567 "Restarting system"
check "so does a power-off" power_off_resets_leaks
finish
