// SPDX-License-Identifier: GPL-2.0
/* In the error state, every request flushes exactly once and in order. */
#include "consumer.h"

/* More than the core flushes under one hold of a lock. */
#define OUTSTANDING 300
#define LATE 6

static void expect_flushes(struct ib_cq *cq, int from, int to)
{
	for (int id = from; id < to; id++)
		expect_completion(cq, id, IB_WC_WR_FLUSH_ERR);
}

static void post_to_both_queues(struct end *end, int id)
{
	expect_eq(try_send(end, id), 0);
	expect_eq(try_receive(end, id), 0);
}

static void flushes_once_and_in_order(enum ib_qp_type type)
{
	struct pair *pair = connect_pair(type);
	struct end *end = &pair->requester;

	if (!pair)
		return;
	/* RC sends stay outstanding because the peer has no receives, and others in SQD. */
	if (type != IB_QPT_RC)
		move_to(end, IB_QPS_SQD);
	for (int id = 0; id < OUTSTANDING; id++)
		post_to_both_queues(end, id);
	expect(is_empty(end->send_cq));
	move_to(end, IB_QPS_ERR);
	move_to(end, IB_QPS_ERR);
	for (int id = OUTSTANDING; id < OUTSTANDING + LATE; id += 2) {
		post_to_both_queues(end, id);
		scoped_guard(irqsave)
			post_to_both_queues(end, id + 1);
	}
	expect_flushes(end->send_cq, 0, OUTSTANDING + LATE);
	expect_flushes(end->receive_cq, 0, OUTSTANDING + LATE);
	msleep(20);
	expect(is_empty(end->send_cq) && is_empty(end->receive_cq));
	destroy_pair(pair);
}

struct counted {
	struct ib_cqe cqe;
	atomic_t flushes;
};

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		atomic_inc(&container_of(wc->wr_cqe, struct counted, cqe)->flushes);
}

/* ib_drain_qp() needs a CQ that ib_core polls, so this gives the end a QP on one. */
static bool replace_qp(struct end *end, struct ib_cq *cq)
{
	struct ib_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1 },
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp = ib_create_qp(end->pd, &attr);

	if (!expect_created(qp))
		return false;
	ib_destroy_qp(end->qp);
	end->qp = qp;
	return true;
}

static void drain_returns(enum ib_poll_context context, enum ib_qp_state state)
{
	struct ib_cq *cq = ib_alloc_cq(client, NULL, 2 * QUEUE_DEPTH, 0, context);
	struct pair *pair = expect_created(cq) ? create_pair(IB_QPT_RC, client, server) : NULL;
	struct counted counted = { .cqe.done = count_flush };
	struct ib_send_wr send = { .wr_cqe = &counted.cqe, .opcode = IB_WR_SEND };
	struct ib_recv_wr receive = { .wr_cqe = &counted.cqe };
	struct end *end = &pair->requester;

	if (pair && replace_qp(end, cq)) {
		bring_up(end);
		bring_up(end->peer);
		move_to(end, state);
		for (int i = 0; i < OUTSTANDING; i++) {
			expect_eq(ib_post_send(end->qp, &send, NULL), 0);
			expect_eq(ib_post_recv(end->qp, &receive, NULL), 0);
		}
		ib_drain_qp(end->qp);
		expect_eq(atomic_read(&counted.flushes), 2 * OUTSTANDING);
		ib_drain_qp(end->qp);
		expect_eq(atomic_read(&counted.flushes), 2 * OUTSTANDING);
	}
	destroy_pair(pair);
	if (!IS_ERR(cq))
		ib_free_cq(cq);
}

void test_flush(void)
{
	const enum ib_poll_context contexts[] = { IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE,
						  IB_POLL_DIRECT };
	const enum ib_qp_state states[] = { IB_QPS_RTS, IB_QPS_SQD, IB_QPS_ERR };

	for_each(type, all_types) {
		doing("flushing %s", type_name(*type));
		flushes_once_and_in_order(*type);
	}
	for_each(context, contexts) {
		for_each(state, states) {
			doing("draining from state %d, in polling context %d", *state, *context);
			drain_returns(*context, *state);
		}
	}
}
