// SPDX-License-Identifier: GPL-2.0
/* Making, connecting and destroying pairs of QPs. */
#include <net/ipv6.h>
#include <rdma/ib_cache.h>

#include "consumer.h"

#define PORT 1
#define RNR_TIMER_1_28_MS 14
#define RNR_RETRY_FOR_EVER 7
#define ACK_TIMEOUT_2_S 19

const enum ib_qp_type all_types[] = { IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };

const char *type_name(enum ib_qp_type type)
{
	return type == IB_QPT_RC ? "RC" : type == IB_QPT_UC ? "UC" : "UD";
}

static void on_completion(struct ib_cq *cq, void *context)
{
	struct end *end = context;

	atomic_inc(&end->callbacks);
	mdelay(end->handler_ms);
}

static void on_event(struct ib_event *event, void *context)
{
	on_completion(NULL, context);
}

static bool find_ipv4_gid(struct end *end, struct ib_device *device)
{
	for (end->gid_index = 0; end->gid_index < 16; end->gid_index++)
		if (!rdma_query_gid(device, PORT, end->gid_index, &end->gid) &&
		    ipv6_addr_v4mapped((struct in6_addr *)&end->gid))
			return true;
	return false;
}

static struct ib_cq *create_cq(struct end *end)
{
	struct ib_cq_init_attr attr = { .cqe = 2 * QUEUE_DEPTH };
	struct ib_cq *cq = ib_create_cq(end->pd->device, on_completion, on_event, end, &attr);

	return expect_created(cq) ? cq : NULL;
}

static bool create_end(struct end *end, struct ib_device *device, enum ib_qp_type type)
{
	struct ib_qp_init_attr attr = {
		.event_handler = on_event,
		.qp_context = end,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 2, 2 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = type,
	};
	struct ib_pd *pd = ib_alloc_pd(device, 0);
	struct ib_qp *qp;

	if (!expect_created(pd))
		return false;
	end->pd = pd;
	end->ack_timeout = ACK_TIMEOUT_2_S;
	end->buffer = kzalloc(BUFFER_SIZE, GFP_KERNEL);
	attr.send_cq = end->send_cq = create_cq(end);
	attr.recv_cq = end->receive_cq = create_cq(end);
	if (!expect(end->buffer && attr.send_cq && attr.recv_cq && find_ipv4_gid(end, device)))
		return false;
	qp = ib_create_qp(pd, &attr);
	end->qp = expect_created(qp) ? qp : NULL;
	return end->qp;
}

struct pair *create_pair(enum ib_qp_type type, struct ib_device *near, struct ib_device *far)
{
	struct pair *pair = failed ? NULL : kzalloc(sizeof(*pair), GFP_KERNEL);

	if (!expect(pair))
		return NULL;
	pair->requester.peer = &pair->responder;
	pair->responder.peer = &pair->requester;
	if (create_end(&pair->requester, near, type) && create_end(&pair->responder, far, type))
		return pair;
	destroy_pair(pair);
	return NULL;
}

struct pair *connect_pair(enum ib_qp_type type)
{
	struct pair *pair = create_pair(type, client, server);

	if (!pair)
		return NULL;
	bring_up(&pair->requester);
	bring_up(&pair->responder);
	if (!failed)
		return pair;
	destroy_pair(pair);
	return NULL;
}

void bring_up(struct end *end)
{
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE |
				   IB_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = end->peer->qp->qp_num,
		.rq_psn = end->peer->first_psn,
		.sq_psn = end->first_psn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = RNR_TIMER_1_28_MS,
		.timeout = end->ack_timeout,
		.retry_cnt = 7,
		.rnr_retry = RNR_RETRY_FOR_EVER,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = PORT },
	};
	int init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT;
	int rtr = IB_QP_STATE, rts = IB_QP_STATE | IB_QP_SQ_PSN;

	rdma_ah_set_grh(&attr.ah_attr, &end->peer->gid, 0, end->gid_index, 64, 0);
	if (end->qp->qp_type == IB_QPT_UD) {
		struct ib_ah *ah = end->ah ?: rdma_create_ah(end->pd, &attr.ah_attr, 0);

		end->ah = expect_created(ah) ? ah : NULL;
		init |= IB_QP_QKEY;
	} else {
		init |= IB_QP_ACCESS_FLAGS;
		rtr |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	}
	if (end->qp->qp_type == IB_QPT_RC) {
		rtr |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		rts |= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	}
	attr.qp_state = IB_QPS_INIT;
	expect_eq(ib_modify_qp(end->qp, &attr, init), 0);
	attr.qp_state = IB_QPS_RTR;
	expect_eq(ib_modify_qp(end->qp, &attr, rtr), 0);
	attr.qp_state = IB_QPS_RTS;
	expect_eq(ib_modify_qp(end->qp, &attr, rts), 0);
}

void move_to(struct end *end, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	expect_eq(ib_modify_qp(end->qp, &attr, IB_QP_STATE), 0);
}

enum ib_qp_state state_of(struct end *end)
{
	struct ib_qp_init_attr init_attr;
	struct ib_qp_attr attr = {};

	expect_eq(ib_query_qp(end->qp, &attr, IB_QP_STATE, &init_attr), 0);
	return attr.qp_state;
}

/* The buffer goes at once, so that KASAN sees any later use of it. */
void destroy_qp(struct end *end)
{
	if (end->qp)
		expect_eq(ib_destroy_qp(end->qp), 0);
	end->qp = NULL;
	kfree(end->buffer);
	end->buffer = NULL;
}

void destroy_end(struct end *end)
{
	destroy_qp(end);
	if (!end->pd)
		return;
	if (end->send_cq)
		ib_destroy_cq(end->send_cq);
	if (end->receive_cq)
		ib_destroy_cq(end->receive_cq);
	if (end->ah)
		rdma_destroy_ah(end->ah, 0);
	ib_dealloc_pd(end->pd);
	end->pd = NULL;
}

void destroy_pair(struct pair *pair)
{
	if (!pair)
		return;
	destroy_end(&pair->requester);
	destroy_end(&pair->responder);
	kfree(pair);
}
