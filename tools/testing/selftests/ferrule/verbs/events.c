// SPDX-License-Identifier: GPL-2.0
/* Asynchronous events. */
#include "work.h"

#define OFFSET 64
#define LENGTH 32

static void expect_qp_event(struct endpoint *end, enum ibv_event_type type)
{
	CHECK(expect_event(end, type).element.qp == end->qp);
}

static void communication_established(const struct params *params)
{
	struct pair *pair = create_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	bring_up(requester);
	CHECK_EQ(move_to_init(responder), 0);
	CHECK_EQ(move_to_rtr(responder), 0);
	exchange(requester);
	expect_qp_event(responder, IBV_EVENT_COMM_EST);
	exchange(requester);
	settle();
	CHECK(!is_readable(responder->context->async_fd));
	destroy_pair(pair);
}

static void access_error(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester;

	struct request request = request_at(requester, 1, IBV_WR_RDMA_WRITE, OFFSET, LENGTH);

	request.wr.wr.rdma.rkey ^= 1;
	post(requester, request);
	expect_qp_event(&pair->responder, IBV_EVENT_QP_ACCESS_ERR);
	destroy_pair(pair);
}

static void start_draining(struct endpoint *end)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true };

	CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
}

static void idle_queue_drains(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	start_draining(requester);
	expect_qp_event(requester, IBV_EVENT_SQ_DRAINED);
	post_receive(responder, 1, OFFSET, LENGTH);
	post(requester, request_at(requester, 1, IBV_WR_SEND, OFFSET, LENGTH));
	settle();
	expect_empty(responder->receive_cq);
	CHECK_EQ(move_to(requester, IBV_QPS_RTS), 0);
	expect_success(requester->send_cq, 1);
	expect_success(responder->receive_cq, 1);
	expect_copy(responder, OFFSET, LENGTH);
	destroy_pair(pair);
}

static void busy_queue_drains(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	post(requester, request_at(requester, 1, IBV_WR_SEND, OFFSET, LENGTH));
	settle();
	start_draining(requester);
	settle();
	CHECK(!is_readable(requester->context->async_fd));
	post_receive(responder, 1, OFFSET, LENGTH);
	expect_qp_event(requester, IBV_EVENT_SQ_DRAINED);
	expect_success(requester->send_cq, 1);
	expect_copy(responder, OFFSET, LENGTH);
	destroy_pair(pair);
}

static void cq_overrun(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct pair *pair, *bystander = connect_pair(options);
	struct endpoint *requester, *responder;

	options.receive_cq_depth = 2;
	pair = connect_pair(options);
	requester = &pair->requester;
	responder = &pair->responder;
	CHECK(responder->receive_cq->cqe < QUEUE_DEPTH);
	for (int id = 0; id <= responder->receive_cq->cqe; id++) {
		post_receive(responder, id, OFFSET, 0);
		post(requester, request_at(requester, id, IBV_WR_SEND, OFFSET, 0));
	}
	CHECK(expect_event(responder, IBV_EVENT_CQ_ERR).element.cq == responder->receive_cq);
	exchange(&bystander->requester);
	destroy_pair(pair);
	destroy_pair(bystander);
}

void add_event_cases(void)
{
	add_case(communication_established, (struct params){ IBV_QPT_RC }, "RC gives COMM_EST once in RTR");
	add_case(communication_established, (struct params){ IBV_QPT_UC }, "UC gives COMM_EST once in RTR");
	add_case(access_error, (struct params){}, "a bad rkey gives the responder QP_ACCESS_ERR");
	for_each(type, all_types)
		add_case(idle_queue_drains, (struct params){ *type },
			 "%s gives SQ_DRAINED, and holds sends until RTS", type_name(*type));
	add_case(busy_queue_drains, (struct params){}, "SQ_DRAINED waits for a send under way");
	add_case(cq_overrun, (struct params){}, "a CQ overrun gives CQ_ERR");
}
