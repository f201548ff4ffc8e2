// SPDX-License-Identifier: GPL-2.0
/* Which requests give a completion, and which completions give an event. */
#include "work.h"

#define OFFSET 64
#define LENGTH 32

static void expect_cq_event(struct endpoint *end, struct ibv_cq *wanted)
{
	struct ibv_cq *cq;
	void *context;

	await_readable(end->channel->fd, "CQ notification");
	CHECK_EQ(ibv_get_cq_event(end->channel, &cq, &context), 0);
	CHECK(cq == wanted);
	ibv_ack_cq_events(cq, 1);
}

static void expect_no_cq_event(struct endpoint *end)
{
	settle();
	CHECK(!is_readable(end->channel->fd));
}

static void send_one(struct endpoint *end, enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct request request = request_at(end, 1, opcode, OFFSET, LENGTH);

	request.wr.send_flags = flags;
	post_receive(end->peer, 1, OFFSET, LENGTH);
	post(end, request);
	expect_success(end->peer->receive_cq, 1);
	expect_copy(end->peer, OFFSET, LENGTH);
}

static void one_event_per_arming(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	exchange(requester);
	expect_no_cq_event(responder);
	for (int round = 0; round < 2; round++) {
		CHECK_EQ(ibv_req_notify_cq(requester->send_cq, false), 0);
		CHECK_EQ(ibv_req_notify_cq(responder->receive_cq, false), 0);
		expect_no_cq_event(responder);
		exchange(requester);
		exchange(requester);
		expect_cq_event(requester, requester->send_cq);
		expect_cq_event(responder, responder->receive_cq);
		expect_no_cq_event(requester);
		expect_no_cq_event(responder);
	}
	destroy_pair(pair);
}

static void solicited_only(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	CHECK_EQ(ibv_req_notify_cq(responder->receive_cq, true), 0);
	send_one(requester, params->opcode, 0);
	expect_no_cq_event(responder);
	send_one(requester, params->opcode, IBV_SEND_SOLICITED);
	expect_cq_event(responder, responder->receive_cq);
	destroy_pair(pair);
}

static void errors_are_solicited(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *responder = &pair->responder;

	post_receive(responder, 1, OFFSET, LENGTH);
	CHECK_EQ(ibv_req_notify_cq(responder->receive_cq, true), 0);
	CHECK_EQ(move_to(responder, IBV_QPS_ERR), 0);
	expect_cq_event(responder, responder->receive_cq);
	expect_flush(responder->receive_cq, 1);
	destroy_pair(pair);
}

static void wider_arming_wins(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *responder = &pair->responder;

	CHECK_EQ(ibv_req_notify_cq(responder->receive_cq, params->variant), 0);
	CHECK_EQ(ibv_req_notify_cq(responder->receive_cq, !params->variant), 0);
	exchange(&pair->requester);
	expect_cq_event(responder, responder->receive_cq);
	destroy_pair(pair);
}

static void unsignalled_sends(const struct params *params)
{
	struct options options = default_options(params->type);
	struct endpoint *requester;
	struct pair *pair;

	options.signal_all = params->variant;
	pair = connect_pair(options);
	requester = &pair->requester;
	/* Each signalled send must free the slots of those before it. */
	for (int round = 0; round < 6; round++) {
		for (int i = 0; i < QUEUE_DEPTH / 2; i++) {
			send_one(requester, IBV_WR_SEND, 0);
			if (options.signal_all)
				expect_success(requester->send_cq, 1);
		}
		exchange(requester);
	}
	destroy_pair(pair);
}

void add_notification_cases(void)
{
	for_each(type, all_types) {
		struct params params = { *type, IBV_WR_SEND };
		const char *name = type_name(*type);

		add_case(one_event_per_arming, params, "%s gives one event for each arming", name);
		add_case(solicited_only, params, "%s SEND, armed for solicited only", name);
		add_case(unsignalled_sends, params, "%s unsignalled sends give no completion", name);
		params.variant = true;
		add_case(unsignalled_sends, params, "%s with sq_sig_all completes every send", name);
	}
	add_case(solicited_only, (struct params){ IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM },
		 "RC WRITE_WITH_IMM, armed for solicited only");
	add_case(errors_are_solicited, (struct params){}, "an error counts as solicited");
	add_case(wider_arming_wins, (struct params){ .variant = true }, "arming for all widens solicited only");
	add_case(wider_arming_wins, (struct params){ .variant = false }, "solicited only does not narrow all");
}
