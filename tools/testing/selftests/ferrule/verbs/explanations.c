// SPDX-License-Identifier: GPL-2.0
/* `ferrule why` gives the cause of each failure, and `rdma` shows what a QP is doing. */
#include <stdio.h>
#include <unistd.h>

#include "bad_memory.h"
#include "command.h"
#include "work.h"

#define LENGTH 64

/* The words before and after the key. */
static const char *const denials[MEMORY_FAULTS][2] = {
	[WRONG_KEY] = { "uses", ", which is out of date" },
	[DEREGISTERED_KEY] = { "uses", ", which names no region" },
	[KEY_OF_ANOTHER_PD] = { "uses", ", which belongs to another protection domain" },
	[PAST_THE_END] = { "ends 8 bytes past the region of", "" },
	[BEFORE_THE_START] = { "starts 8 bytes before the region of", "" },
	[WRAPPING_ADDRESS] = { "lies far outside the region of", "" },
	[NO_PERMISSION] = { "uses", ", which lacks the right" },
};

enum place { TARGET, BUFFER, RECEIVE, PLACES };

static void bad_memory_is_named(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND };
	const enum ibv_wc_status statuses[] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR };
	const char *const subjects[] = { "WRITE of 64 bytes", "READ of 64 bytes: SGE 0", "SGE 0 of a receive" };
	const enum place place = params->count;
	struct endpoint *culprit = place == BUFFER ? requester : responder;
	struct ibv_sge bad = bad_memory(culprit, params->variant, LENGTH, place == TARGET);
	struct request request = request_at(requester, 1, opcodes[place], 0, LENGTH);

	if (place == TARGET)
		aim_request(&request, bad.addr, bad.lkey);
	else if (place == BUFFER)
		request.sges[0] = bad;
	else
		post_receive_list(responder, 2, &bad, 1);
	post(requester, request);
	expect_completion(requester->send_cq, 1, statuses[place]);
	await_state(culprit, IBV_QPS_ERR);
	/* Asking about the requester must bring up what only its peer knows. */
	expect_why(requester, "%s%s QP %u (pid %d): %s %s %s %#x%s", place == BUFFER ? "" : "because  ",
		   ibv_get_device_name(culprit->port.device), culprit->qp->qp_num, getpid(), subjects[place],
		   denials[params->variant][0], place == TARGET ? "rkey" : "lkey", bad.lkey,
		   denials[params->variant][1]);
}

static struct options impatient(void)
{
	struct options options = default_options(IBV_QPT_RC);

	options.rnr_retry = 2;
	options.retry_count = 1;
	options.ack_timeout = slowness > 1 ? 16 : 13;
	return options;
}

static void send_fails(struct endpoint *end, struct request request, enum ibv_wc_status status)
{
	post(end, request);
	expect_completion(end->send_cq, request.wr.wr_id, status);
}

static void no_receive(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct endpoint *end;

	options.rnr_retry = 2;
	end = &connect_pair(options)->requester;
	send_fails(end, request_at(end, 7, IBV_WR_SEND, 0, 1), IBV_WC_RNR_RETRY_EXC_ERR);
	expect_why(end, "SEND of 1 byte: no receive was posted; RNR retries ran out after 3 tries "
			"[RNR_RETRY_EXC_ERR, wr_id 0x7]");
}

static void silent_peer(const struct params *params)
{
	struct pair *pair = create_pair(impatient());
	struct endpoint *end = &pair->requester;

	bring_up(end);
	CHECK_EQ(move_to_init(end->peer), 0);
	send_fails(end, request_at(end, 1, IBV_WR_RDMA_WRITE, 0, LENGTH), IBV_WC_RETRY_EXC_ERR);
	expect_why(end, "did not answer; retries ran out after 2 tries");
	expect_why(end, "that this RC QP cannot take in state INIT");
}

static void short_receive(const struct params *params)
{
	struct endpoint *end = &connect_pair(default_options(IBV_QPT_RC))->requester;

	post_receive(end->peer, 2, 0, LENGTH - 1);
	send_fails(end, request_at(end, 1, IBV_WR_SEND, 0, LENGTH), IBV_WC_REM_INV_REQ_ERR);
	expect_completion(end->peer->receive_cq, 2, IBV_WC_LOC_LEN_ERR);
	expect_why(end, "longer than its receive, which holds 63 bytes [LOC_LEN_ERR, wr_id 0x2]");
}

static void disabled_operation(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct endpoint *end;

	options.qp_access = 0;
	end = &connect_pair(options)->requester;
	send_fails(end, request_at(end, 1, IBV_WR_RDMA_READ, 0, LENGTH), IBV_WC_REM_INV_REQ_ERR);
	expect_why(end, "READ of 64 bytes came to a QP whose access flags lack REMOTE_READ");
}

static void bad_invalidation(const struct params *params)
{
	struct endpoint *end = &connect_pair(default_options(IBV_QPT_RC))->requester;
	struct request request = request_at(end, 1, IBV_WR_LOCAL_INV, 0, 0);

	request.wr.invalidate_rkey = end->mr->rkey;
	send_fails(end, request, IBV_WC_LOC_QP_OP_ERR);
	expect_why(end, "LOCAL_INV names neither a fast registration nor a window of type 2");
}

static void bad_datagrams(const struct params *params)
{
	struct endpoint *end = &connect_pair(default_options(IBV_QPT_UD))->requester;
	struct request request = request_at(end, 1, IBV_WR_SEND, 0, LENGTH);

	request.wr.wr.ud.remote_qkey = 5;
	post(end, request);
	expect_success(end->send_cq, 1);
	send_fails(end, request_at(end, 2, IBV_WR_SEND, 0, mtu_bytes(end) + 1), IBV_WC_LOC_LEN_ERR);
	expect_why(end, "SEND is over the %u bytes that the QP can carry", mtu_bytes(end));
	expect_why(end->peer, "dropped a datagram with Q_Key 0x5, as its own is %#x", QKEY);
}

static void flush(const struct params *params)
{
	struct endpoint *end = &connect_pair(default_options(IBV_QPT_RC))->requester;

	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	expect_why(end, "was moved to ERR by its owner");
}

static void details(const struct params *params)
{
	struct endpoint *end = &connect_pair(default_options(IBV_QPT_RC))->requester;
	const char *show = "rdma -dd resource show qp link $DEVICE/1 lqpn $QP";

	exchange(end);
	expect_output(end, show, "next_psn %u ", end->options.first_psn + 1);
	expect_output(end, show, "drv_retries 0 ");
	expect_output(end->peer, show, "expected_psn %u ", end->options.first_psn + 1);
	if (end->port.device != end->peer->port.device)
		expect_output(end, show, "drv_window ");
}

static void own_counters(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC)), *other = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *end = &pair->requester;
	const char *port = "cat /sys/class/infiniband/$DEVICE/ports/1/hw_counters/rdma_sends";
	long before;

	CHECK_EQ(sscanf(run_for(end, port), "%ld", &before), 1);
	run_for(end, "rdma statistic qp bind link $DEVICE/1 lqpn $QP");
	for (int i = 0; i < 3; i++)
		exchange(end);
	exchange(&other->requester);
	expect_output(end, "rdma statistic qp show link $DEVICE/1 lqpn $QP", "rdma_sends 3 ");
	expect_output(end, port, "%ld\n", before + 4);
	destroy_pair(pair);
	expect_output(&other->requester, port, "%ld\n", before + 4);
}

void add_explanation_cases(void)
{
	const char *const places[] = { "a target", "a buffer", "a receive" };
	struct params params = {};

	for (params.count = 0; params.count < PLACES; params.count++)
		for (params.variant = 0; params.variant < MEMORY_FAULTS; params.variant++)
			add_case(bad_memory_is_named, params, "%s with %s", places[params.count],
				 memory_fault_names[params.variant]);
	add_case(no_receive, params, "no receive");
	add_case(silent_peer, params, "a peer that is not ready");
	add_case(short_receive, params, "a short receive");
	add_case(disabled_operation, params, "an operation that the peer has not enabled");
	add_case(bad_invalidation, params, "a key that cannot be invalidated");
	add_case(bad_datagrams, params, "a wrong Q_Key, and a datagram that is too long");
	add_case(flush, params, "a flush");
	add_case(details, params, "rdma resource shows PSNs, window and retries");
	add_case(own_counters, params, "rdma statistic counts for one QP");
}
