// SPDX-License-Identifier: GPL-2.0
/* A responder that is not ready, or not there. */
#include "work.h"

#define OFFSET 64
#define LENGTH 10000
#define ACK_TIMEOUT_17_MS 12

static void rnr_then_ready(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	post(requester, request_at(requester, 1, params->opcode, OFFSET, LENGTH));
	post(requester, request_at(requester, 2, IBV_WR_RDMA_WRITE, OFFSET + LENGTH, LENGTH));
	settle();
	expect_empty(requester->send_cq);
	post_receive(responder, 1, OFFSET, LENGTH);
	expect_success(requester->send_cq, 1);
	expect_success(requester->send_cq, 2);
	CHECK_EQ(expect_success(responder->receive_cq, 1).byte_len, LENGTH);
	expect_copy(responder, OFFSET, 2 * LENGTH);
	destroy_pair(pair);
}

static void rnr_exhausted(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct endpoint *requester;
	struct pair *pair;

	options.rnr_retry = params->count;
	pair = connect_pair(options);
	requester = &pair->requester;
	post(requester, request_at(requester, 1, IBV_WR_SEND, OFFSET, LENGTH));
	post(requester, request_at(requester, 2, IBV_WR_RDMA_WRITE, OFFSET, LENGTH));
	expect_completion(requester->send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_flush(requester->send_cq, 2);
	await_state(requester, IBV_QPS_ERR);
	CHECK_EQ(state_of(&pair->responder), IBV_QPS_RTS);
	destroy_pair(pair);
}

static void retries_exhausted(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct endpoint *requester;
	struct request request;
	struct pair *pair;
	double started;

	options.ack_timeout = ACK_TIMEOUT_17_MS;
	options.retry_count = params->count;
	pair = create_pair(options);
	requester = &pair->requester;
	bring_up(requester);
	post_receive(requester, 3, OFFSET, LENGTH);
	request = request_at(requester, 1, params->opcode, OFFSET, 8);
	request.wr.send_flags = 0;
	started = now();
	post(requester, request);
	post(requester, request_at(requester, 2, IBV_WR_SEND, OFFSET, LENGTH));
	expect_completion(requester->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	/* Half, to allow for timers that count in whole ticks. */
	CHECK(now() - started >= params->count * 4.096e-6 * (1 << ACK_TIMEOUT_17_MS) / 2);
	expect_flush(requester->send_cq, 2);
	expect_flush(requester->receive_cq, 3);
	await_state(requester, IBV_QPS_ERR);
	destroy_pair(pair);
}

static void responder_comes_late(const struct params *params)
{
	struct pair *pair = create_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	bring_up(requester);
	post(requester, request_at(requester, 1, params->opcode, OFFSET, LENGTH));
	settle();
	expect_empty(requester->send_cq);
	bring_up(responder);
	expect_success(requester->send_cq, 1);
	expect_copy(params->opcode == IBV_WR_RDMA_READ ? requester : responder, OFFSET, LENGTH);
	destroy_pair(pair);
}

static void unreliable_send_is_dropped(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));

	post(&pair->requester, request_at(&pair->requester, 1, IBV_WR_SEND, OFFSET, 100));
	expect_success(pair->requester.send_cq, 1);
	settle();
	exchange(&pair->requester);
	destroy_pair(pair);
}

/* The timer that is running must not outlive its QP. */
static void destroy_while_retrying(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct pair *pair;

	options.ack_timeout = ACK_TIMEOUT_17_MS;
	pair = params->variant ? connect_pair(options) : create_pair(options);
	if (!params->variant)
		bring_up(&pair->requester);
	post(&pair->requester, request_at(&pair->requester, 1, IBV_WR_SEND, OFFSET, LENGTH));
	destroy_pair(pair);
	settle();
	pair = connect_pair(default_options(IBV_QPT_RC));
	exchange(&pair->requester);
	destroy_pair(pair);
}

void add_retry_cases(void)
{
	const enum ibv_wr_opcode received[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	const enum ibv_wr_opcode one_sided[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	const int counts[] = { 0, 3 };

	for_each(opcode, received)
		add_case(rnr_then_ready, (struct params){ .opcode = *opcode },
			 "%s waits for a receive", opcode_name(*opcode));
	for_each(count, counts)
		add_case(rnr_exhausted, (struct params){ .count = *count }, "%d RNR retries run out", *count);
	for_each(opcode, one_sided) {
		for_each(count, counts)
			add_case(retries_exhausted, (struct params){ .opcode = *opcode, .count = *count },
				 "%d retries of an unsignalled %s run out", *count, opcode_name(*opcode));
		add_case(responder_comes_late, (struct params){ .opcode = *opcode },
			 "%s reaches a responder that comes late", opcode_name(*opcode));
	}
	add_case(unreliable_send_is_dropped, (struct params){ IBV_QPT_UC }, "UC drops a SEND with no receive");
	add_case(unreliable_send_is_dropped, (struct params){ IBV_QPT_UD }, "UD drops a SEND with no receive");
	add_case(destroy_while_retrying, (struct params){ .variant = false }, "destroy during retries");
	add_case(destroy_while_retrying, (struct params){ .variant = true }, "destroy during RNR retries");
}
