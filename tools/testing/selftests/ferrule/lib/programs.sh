# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Running the stock RDMA programs, and our verbs cases, from $CLIENT to $SERVER.

PROGRAM_SECONDS=$((40 * FERRULE_SLOWNESS))
# Where pingpong and perftest exchange their addresses.
TCP_PORT=18515

# load FULL LIGHT: picks an amount of work that suits the kernel.
load() {
	if ((FERRULE_SLOWNESS == 1)); then echo "$1"; else echo "$2"; fi
}

# repeats BRIEF LONG: picks the second under `make soak`.
repeats() {
	if [[ ${FERRULE_SOAK-} ]]; then echo "$2"; else echo "$1"; fi
}

# start_on HOST COMMAND...: starts a program with a time limit, as the job $!.
start_on() {
	nsenter --net="/run/netns/$1" timeout -k 5 "$PROGRAM_SECONDS" "${@:2}" &
}

run_on() {
	start_on "$@"
	wait $!
}

stop_background_jobs() {
	local job
	for job in $(jobs -p); do
		kill "$job" 2>/dev/null || true
	done
	wait
}

listens_on_tcp() {
	grep -qs ":$(printf %04X "$TCP_PORT") 0*:0000 0A" "/proc/$1/net/"tcp{,6}
}

listens_on_rdma_cm() {
	[[ $(on "$SERVER" rdma resource show cm_id) == *LISTEN* ]]
}

# start_pair PROGRAM ARGUMENT...: starts both ends of a pingpong or a perftest program.
start_pair() {
	local program=$1 gid_option=-x
	shift
	[[ $program != ibv_* ]] || gid_option=-g
	start_on "$SERVER" "$program" -d "rdma_$SERVER" "$gid_option" "$(gid_index "$SERVER")" "$@"
	server_job=$!
	if [[ " $* " == *" -R "* ]]; then
		wait_until listens_on_rdma_cm || return
	else
		wait_until listens_on_tcp "$server_job" || return
	fi
	start_on "$CLIENT" "$program" -d "rdma_$CLIENT" "$gid_option" "$(gid_index "$CLIENT")" "$@" \
		"${ADDRESS[${SERVER}4]}"
	client_job=$!
}

run_pair() {
	start_pair "$@" && wait "$client_job" && wait "$server_job"
}

start_rping() {
	local listener=${ADDRESS[$SERVER$FAMILY]} server_zone='' client_zone=''
	[[ $listener != fe80:* ]] || server_zone=%veth_$SERVER client_zone=%veth_$CLIENT
	start_on "$SERVER" rping -s -a "$listener$server_zone" -V "$@" >/dev/null
	server_job=$!
	wait_until listens_on_rdma_cm || return
	start_on "$CLIENT" rping -c -a "$listener$client_zone" -V "$@"
	client_job=$!
}

# rping_works COUNT SIZE: rping's status misses some failures, so count its pings too.
rping_works() {
	local output
	output=$(mktemp)
	start_rping -v -C "$1" -S "$2" >>"$output"
	wait "$client_job"
	wait "$server_job"
	(($(grep -c '^ping data: rdma-ping-' "$output") == $1)) || fail "rping did not finish $1 pings"
}

# verified_io FILE SIZE DEPTH [FIO_OPTION]...: random writes of mixed sizes, read back and checked.
verified_io() {
	fio --name verify --filename "$1" --size "$2" --iodepth "$3" --direct 1 --ioengine libaio \
		--rw randwrite --bssplit 512/10:4k/40:36k/30:256k/20 --iomem_align 512 \
		--randseed "$RANDOM" --verify crc32c --verify_fatal 1 --verify_state_save 0 "${@:4}"
}

# crosses_wire PACKETS COMMAND...: rdma_b must receive more than that while COMMAND runs.
crosses_wire() {
	local before
	before=$(counter b rcvd_pkts)
	"${@:2}"
	(($(counter b rcvd_pkts) > before + $1)) || fail "the traffic did not reach rdma_b"
}

resources_are() {
	[[ $(rdma resource show) == "$1" ]]
}

# leaves_nothing COMMAND...: every device ends up with the objects that it had before.
leaves_nothing() {
	local before
	before=$(rdma resource show)
	"$@"
	wait_until resources_are "$before" || fail "now: $(rdma resource show)"
}

# verbs GROUP: runs a group of the cases in verbs/, and prints only those that fail.
verbs() {
	on "$CLIENT" ./verbs "$1" "rdma_$CLIENT" "$(gid_index "$CLIENT")" \
		"rdma_$SERVER" "$(gid_index "$SERVER")" | grep -v '^ok '
}

# check_verbs GROUP...: each group across the veth, and on one device.
check_verbs() {
	local group
	require create_network "$OURS" "$OURS"
	for group; do
		check "$group, between two devices" verbs "$group"
		SERVER=a check "$group, on one device" verbs "$group"
	done
}

has_received_since() {
	(($(counter "$1" rcvd_pkts) > $2 + 20))
}

# Starts traffic that goes on until something ends it: by rdma_cm, and by plain verbs.
start_traffic() {
	local before
	start_rping -S 4096
	before=$(counter "$SERVER" rcvd_pkts)
	wait_until has_received_since "$SERVER" "$before"
	start_pair ib_write_bw -F -s 65536 -t 8 -D "$PROGRAM_SECONDS"
	wait_until has_connected_qps 2
}

has_connected_qps() {
	(($(rdma resource show qp link "rdma_$CLIENT/1" type RC state RTS | wc -l) >= $1))
}

# within SECONDS COMMAND...: the limit is for the stock kernel. Sets ELAPSED_MS.
within() {
	local started=${EPOCHREALTIME/./} limit
	limit=$(load "$1" $(($1 * 40)))
	"${@:2}"
	ELAPSED_MS=$(((${EPOCHREALTIME/./} - started) / 1000))
	((ELAPSED_MS <= limit * 1000)) || fail "${*:2} took $ELAPSED_MS ms, over $limit s"
}
