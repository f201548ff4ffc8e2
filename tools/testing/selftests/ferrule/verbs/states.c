// SPDX-License-Identifier: GPL-2.0
/* The QP state machine, and what each state does with posted work. */
#include <errno.h>

#include "work.h"

#define OFFSET 64
#define LENGTH 32

static void legal_path(const struct params *params)
{
	struct pair *pair = create_pair(default_options(params->type));
	struct endpoint *end = &pair->requester;

	CHECK_EQ(state_of(end), IBV_QPS_RESET);
	CHECK_EQ(move_to_init(end), 0);
	CHECK_EQ(move_to_init(end), 0);
	CHECK_EQ(state_of(end), IBV_QPS_INIT);
	CHECK_EQ(move_to_rtr(end), 0);
	CHECK_EQ(state_of(end), IBV_QPS_RTR);
	CHECK_EQ(move_to_rts(end), 0);
	CHECK_EQ(state_of(end), IBV_QPS_RTS);
	const enum ibv_qp_state onward[] = { IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR, IBV_QPS_ERR, IBV_QPS_RESET };

	for_each(state, onward) {
		CHECK_EQ(move_to(end, *state), 0);
		CHECK_EQ(state_of(end), *state);
	}
	destroy_pair(pair);
}

/* Both ends move to IPv6, and the responder takes more reads than it had room for. */
static void change_while_drained(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *ends[] = { &pair->requester, &pair->responder };
	struct request reads[2 * MAX_READS];

	post(ends[0], request_at(ends[0], 1, IBV_WR_RDMA_READ, 0, 8));
	expect_success(ends[0]->send_cq, 1);
	for_each(end, ends) {
		do {
			CHECK_EQ(ibv_query_gid((*end)->context, 1, ++(*end)->port.gid_index % 8, &(*end)->gid), 0);
		} while ((*end)->gid.raw[0] != 0x20);
		(*end)->port.gid_index %= 8;
	}
	for_each(end, ends) {
		struct ibv_qp_attr attr = {
			.qp_state = IBV_QPS_SQD,
			.max_rd_atomic = 2 * MAX_READS,
			.max_dest_rd_atomic = 2 * MAX_READS,
			.ah_attr = {
				.is_global = true,
				.port_num = 1,
				.grh = { .dgid = (*end)->peer->gid, .sgid_index = (*end)->port.gid_index, .hop_limit = 9 },
			},
		};

		CHECK_EQ(move_to(*end, IBV_QPS_SQD), 0);
		CHECK_EQ(ibv_modify_qp((*end)->qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_MAX_QP_RD_ATOMIC |
				       IBV_QP_MAX_DEST_RD_ATOMIC), 0);
		CHECK_EQ(move_to(*end, IBV_QPS_RTS), 0);
	}
	for (int i = 0; i < 2 * MAX_READS; i++)
		reads[i] = request_at(ends[0], i, IBV_WR_RDMA_READ, i * 8, 8);
	post_list(ends[0], reads, 2 * MAX_READS);
	for (int i = 0; i < 2 * MAX_READS; i++)
		expect_success(ends[0]->send_cq, i);
	expect_copy(ends[0], 0, 2 * MAX_READS * 8);
	exchange(ends[1]);
	destroy_pair(pair);
}

static void illegal_moves(const struct params *params)
{
	struct pair *pair = create_pair(default_options(params->type));
	struct endpoint *end = &pair->requester;

	CHECK_EQ(move_to_rtr(end), EINVAL);
	CHECK_EQ(move_to_rts(end), EINVAL);
	/* A legal move, but without the attributes that it needs. */
	CHECK_EQ(move_to(end, IBV_QPS_INIT), EINVAL);
	CHECK_EQ(state_of(end), IBV_QPS_RESET);

	CHECK_EQ(move_to_init(end), 0);
	CHECK_EQ(move_to_rts(end), EINVAL);
	CHECK_EQ(move_to(end, IBV_QPS_SQD), EINVAL);
	CHECK_EQ(move_to_rtr(end), 0);
	CHECK_EQ(move_to_init(end), EINVAL);
	CHECK_EQ(move_to(end, IBV_QPS_RTS), EINVAL);
	CHECK_EQ(move_to_rts(end), 0);
	CHECK_EQ(move_to_rtr(end), EINVAL);
	CHECK_EQ(move_to(end, IBV_QPS_SQE), EINVAL);
	CHECK_EQ(state_of(end), IBV_QPS_RTS);

	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	CHECK_EQ(move_to_init(end), EINVAL);
	CHECK_EQ(move_to(end, IBV_QPS_RTS), EINVAL);
	CHECK_EQ(state_of(end), IBV_QPS_ERR);
	destroy_pair(pair);
}

static void query_returns_attributes(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct pair *pair = connect_pair(options);
	struct endpoint *end = &pair->requester;
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(end->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &init_attr), 0);
	CHECK_EQ(attr.path_mtu, end->mtu);
	CHECK_EQ(attr.dest_qp_num, end->peer->qp->qp_num);
	CHECK_EQ(attr.sq_psn, options.first_psn);
	CHECK_EQ(attr.rq_psn, options.first_psn);
	CHECK_EQ(attr.qp_access_flags, options.qp_access);
	CHECK_EQ(attr.timeout, options.ack_timeout);
	CHECK_EQ(attr.retry_cnt, options.retry_count);
	CHECK_EQ(attr.rnr_retry, options.rnr_retry);
	CHECK_EQ(attr.max_rd_atomic, MAX_READS);
	CHECK_EQ(attr.max_dest_rd_atomic, MAX_READS);
	CHECK_EQ(attr.ah_attr.grh.sgid_index, end->port.gid_index);
	CHECK_EQ(attr.ah_attr.grh.dgid.global.interface_id, end->peer->gid.global.interface_id);
	CHECK(init_attr.cap.max_send_wr >= QUEUE_DEPTH);
	CHECK(init_attr.cap.max_inline_data >= MAX_INLINE);
	destroy_pair(pair);
}

static void receive_posted_in_init(const struct params *params)
{
	struct pair *pair = create_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	bring_up(requester);
	CHECK_EQ(move_to_init(responder), 0);
	post_receive(responder, 1, OFFSET, LENGTH);
	CHECK_EQ(move_to_rtr(responder), 0);
	post(requester, request_at(requester, 1, IBV_WR_SEND, OFFSET, LENGTH));
	expect_success(responder->receive_cq, 1);
	expect_copy(responder, OFFSET, LENGTH);
	destroy_pair(pair);
}

/* Leaves QUEUE_DEPTH receives outstanding, and on RC as many unsignalled sends. */
static int fill_queues(struct endpoint *end)
{
	int sends = end->options.type == IBV_QPT_RC ? QUEUE_DEPTH : 0;

	for (int id = 0; id < QUEUE_DEPTH; id++)
		post_receive(end, id, OFFSET, LENGTH);
	for (int id = 0; id < sends; id++) {
		struct request request = request_at(end, id, IBV_WR_SEND, OFFSET, LENGTH);

		request.wr.send_flags = 0;
		post(end, request);
	}
	return sends;
}

static void error_flushes_in_order(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *end = &pair->requester;
	int sends = fill_queues(end);

	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	for (int id = 0; id < sends; id++)
		expect_flush(end->send_cq, id);
	for (int id = 0; id < QUEUE_DEPTH; id++)
		expect_flush(end->receive_cq, id);
	settle();
	expect_empty(end->send_cq);
	expect_empty(end->receive_cq);
	destroy_pair(pair);
}

static void posts_in_error_flush(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *end = &pair->requester;
	struct request request = request_at(end, 1, IBV_WR_SEND, OFFSET, LENGTH);

	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	request.wr.send_flags = 0;
	post(end, request);
	expect_flush(end->send_cq, 1);
	/* No doorbell tells the kernel of these. */
	for (int id = 0; id < 2; id++) {
		double posted;

		settle();
		posted = now();
		post_receive(end, id, OFFSET, LENGTH);
		expect_flush(end->receive_cq, id);
		CHECK(now() - posted < slowness);
	}
	destroy_pair(pair);
}

static void reset_discards_work(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	exchange(requester);
	fill_queues(requester);
	CHECK_EQ(move_to(requester, IBV_QPS_RESET), 0);
	CHECK_EQ(move_to(responder, IBV_QPS_RESET), 0);
	settle();
	expect_empty(requester->send_cq);
	expect_empty(requester->receive_cq);
	bring_up(requester);
	bring_up(responder);
	exchange(requester);
	exchange(responder);
	destroy_pair(pair);
}

void add_state_cases(void)
{
	for_each(type, all_types) {
		struct params params = { *type };
		const char *name = type_name(*type);

		add_case(legal_path, params, "%s takes legal moves", name);
		add_case(illegal_moves, params, "%s refuses illegal moves", name);
		add_case(receive_posted_in_init, params, "%s keeps a receive posted in INIT", name);
		add_case(error_flushes_in_order, params, "%s flushes once and in order in ERR", name);
		add_case(posts_in_error_flush, params, "%s flushes what is posted in ERR", name);
		add_case(reset_discards_work, params, "%s discards its work in RESET, and works again", name);
	}
	add_case(query_returns_attributes, (struct params){}, "a query returns what was set");
	add_case(change_while_drained, (struct params){}, "the path and the reads change in SQD");
}
