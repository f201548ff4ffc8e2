// SPDX-License-Identifier: GPL-2.0
/*
 * A bad work request completes with its own status, signalled or not. Those
 * before it finish, and those after it flush.
 */
#include <linux/random.h>

#include "consumer.h"

#define MOST_BEFORE 3
#define FOLLOWERS 2
#define FULL_ACCESS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | \
		     IB_ACCESS_REMOTE_ATOMIC)

#define RC BIT(IB_QPT_RC)
#define UC BIT(IB_QPT_UC)
#define UD BIT(IB_QPT_UD)

enum flaw {
	NONE,
	WRONG_KEY,
	WRONG_SECOND_KEY,
	FOREIGN_KEY,
	FREE_REGION,
	INVALIDATED_REGION,
	PAST_THE_REGION,
	READ_ONLY_REGION,
	REGISTERED_REGION,
	DMA_KEY,
	TOO_LONG,
	TOO_SHORT,
	NO_ADDRESS,
};

#define FAULT(types, opcode, flaw, status) \
	{ #opcode " with " #flaw, types, IB_WR_##opcode, flaw, IB_WC_##status }

#define MEMORY_FAULTS(types, opcode)					\
	FAULT(types, opcode, WRONG_KEY, LOC_PROT_ERR),			\
	FAULT(types, opcode, FOREIGN_KEY, LOC_PROT_ERR),		\
	FAULT(types, opcode, FREE_REGION, LOC_PROT_ERR),		\
	FAULT((types) & ~UD, opcode, INVALIDATED_REGION, LOC_PROT_ERR),	\
	FAULT((types) & ~UD, opcode, PAST_THE_REGION, LOC_PROT_ERR)

static const struct fault {
	const char *name;
	unsigned int types;
	enum ib_wr_opcode opcode;
	enum flaw flaw;
	enum ib_wc_status status;
} faults[] = {
	MEMORY_FAULTS(RC | UC | UD, SEND),
	MEMORY_FAULTS(RC | UC, RDMA_WRITE),
	MEMORY_FAULTS(RC, RDMA_READ),
	MEMORY_FAULTS(RC, ATOMIC_FETCH_AND_ADD),
	FAULT(RC | UC | UD, SEND, WRONG_SECOND_KEY, LOC_PROT_ERR),
	FAULT(RC, RDMA_READ, WRONG_SECOND_KEY, LOC_PROT_ERR),
	FAULT(RC, RDMA_READ, READ_ONLY_REGION, LOC_PROT_ERR),
	FAULT(RC, ATOMIC_FETCH_AND_ADD, READ_ONLY_REGION, LOC_PROT_ERR),
	FAULT(RC, ATOMIC_FETCH_AND_ADD, TOO_SHORT, LOC_LEN_ERR),
	FAULT(UD, SEND, TOO_LONG, LOC_LEN_ERR),
	FAULT(UD, SEND, NO_ADDRESS, LOC_QP_OP_ERR),
	FAULT(UD, RDMA_WRITE, NONE, LOC_QP_OP_ERR),
	FAULT(UC | UD, RDMA_READ, NONE, LOC_QP_OP_ERR),
	FAULT(UC | UD, ATOMIC_FETCH_AND_ADD, NONE, LOC_QP_OP_ERR),
	FAULT(RC | UC | UD, LSO, NONE, LOC_QP_OP_ERR),
	FAULT(RC | UC, REG_MR, REGISTERED_REGION, LOC_QP_OP_ERR),
	FAULT(RC | UC, LOCAL_INV, WRONG_KEY, LOC_QP_OP_ERR),
	FAULT(RC | UC, LOCAL_INV, DMA_KEY, LOC_QP_OP_ERR),
	FAULT(RC, RDMA_READ_WITH_INV, DMA_KEY, LOC_QP_OP_ERR),
};

struct placing {
	const struct fault *fault;
	struct pair *pair;
	struct ib_pd *foreign_pd;
	struct ib_mr *local, *remote;
	int position;
	bool signalled, interrupts_off;
	struct request requests[MOST_BEFORE + 1 + FOLLOWERS];
};

static bool fetches(enum ib_wr_opcode opcode)
{
	return opcode == IB_WR_RDMA_READ || opcode == IB_WR_RDMA_READ_WITH_INV ||
	       opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

static void use_flawed_region(struct placing *placing, struct ib_sge *sge)
{
	struct end *end = &placing->pair->requester;
	enum flaw flaw = placing->fault->flaw;

	placing->local = map_buffer(end, slot(end, placing->position),
				    sge->length - (flaw == PAST_THE_REGION));
	if (!placing->local)
		return;
	sge->lkey = placing->local->lkey;
	if (flaw != FREE_REGION)
		register_region(end, placing->local,
				flaw == READ_ONLY_REGION ? 0 : IB_ACCESS_LOCAL_WRITE);
	if (flaw == INVALIDATED_REGION)
		invalidate(end, sge->lkey);
}

static void spoil(struct placing *placing, struct request *request)
{
	struct ib_sge *sge = request->sges;

	switch (placing->fault->flaw) {
	case NONE:
	case DMA_KEY:
		break;
	case WRONG_SECOND_KEY:
		sge[request->wr.num_sge++] = *sge;
		sge[1].lkey ^= 1;
		break;
	case WRONG_KEY:
		sge->lkey ^= 1;
		break;
	case FOREIGN_KEY:
		sge->lkey = placing->foreign_pd->local_dma_lkey;
		break;
	case TOO_LONG:
		sge->length = 4097;
		break;
	case TOO_SHORT:
		sge->length = 4;
		break;
	case NO_ADDRESS:
		request->ud.ah = NULL;
		break;
	default:
		use_flawed_region(placing, sge);
	}
	if (request->wr.opcode == IB_WR_LOCAL_INV)
		request->wr.ex.invalidate_rkey = sge->lkey;
	if (request->wr.opcode == IB_WR_REG_MR) {
		request->reg.mr = placing->local;
		request->reg.key = sge->lkey;
		request->reg.access = IB_ACCESS_LOCAL_WRITE;
	}
}

static void prepare_bad_request(struct placing *placing)
{
	struct request *request = &placing->requests[placing->position];
	enum ib_wr_opcode opcode = placing->fault->opcode;

	prepare(request, &placing->pair->requester, placing->position, opcode);
	if (placing->remote && opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
		request->atomic.rkey = placing->remote->rkey;
	else if (placing->remote)
		request->rdma.rkey = placing->remote->rkey;
	request->wr.send_flags = placing->signalled ? IB_SEND_SIGNALED : 0;
	spoil(placing, request);
}

static void check_outcome(struct placing *placing)
{
	struct end *end = &placing->pair->requester, *peer = end->peer;
	bool reliable = end->qp->qp_type == IB_QPT_RC;
	int bad = placing->position;

	for (int id = 0; id < bad; id++) {
		expect_completion(end->send_cq, id, IB_WC_SUCCESS);
		expect_completion(peer->receive_cq, id, IB_WC_SUCCESS);
		expect(!memcmp(slot(end, id), slot(peer, id), LENGTH));
	}
	expect_completion(end->send_cq, bad, placing->fault->status);
	for (int id = bad + 1; id <= bad + FOLLOWERS; id++)
		expect_completion(end->send_cq, id, IB_WC_WR_FLUSH_ERR);
	expect_eq(state_of(end), reliable ? IB_QPS_ERR : IB_QPS_SQE);
	expect(is_empty(end->send_cq));
	/* A READ or an atomic may find its fault only when the answer comes, after later sends. */
	if (!reliable || !fetches(placing->fault->opcode))
		expect(is_empty(peer->receive_cq));
	if (!reliable)
		exchange(peer, 0);
}

static void check_placing(struct placing *placing)
{
	struct end *end = &placing->pair->requester, *peer = end->peer;
	int total = placing->position + 1 + FOLLOWERS;

	/* Far from the last round's PSNs, in case a packet of it is still on its way. */
	end->first_psn += 1000;
	peer->first_psn += 1000;
	bring_up(end);
	bring_up(peer);
	get_random_bytes(end->buffer, slot(end, total) - end->buffer);
	for (int id = 0; id < total; id++) {
		prepare(&placing->requests[id], end, id, IB_WR_SEND);
		expect_eq(try_receive(peer, id), 0);
	}
	placing->requests[placing->position + 1].wr.send_flags = 0;
	prepare_bad_request(placing);
	if (!failed) {
		(placing->interrupts_off ? post_with_interrupts_off : post)(end, placing->requests,
									    total);
		check_outcome(placing);
	}
	move_to(end, IB_QPS_RESET);
	move_to(peer, IB_QPS_RESET);
	destroy_region(placing->local);
	placing->local = NULL;
}

static void check_fault(struct placing *placing, enum ib_qp_type type)
{
	for (int variant = 0; variant < 8 && !failed; variant++) {
		/* On a slow kernel, half of the variants still hold every pair of choices. */
		if (SLOWNESS > 1 && hweight8(variant) % 2)
			continue;
		placing->position = variant & 1 ? MOST_BEFORE : 0;
		placing->signalled = variant & 2;
		placing->interrupts_off = variant & 4;
		doing("%s %s, %s, behind %d, interrupts %s", type_name(type), placing->fault->name,
		      placing->signalled ? "signalled" : "unsignalled", placing->position,
		      placing->interrupts_off ? "off" : "on");
		check_placing(placing);
	}
}

static void check_type(struct placing *placing, enum ib_qp_type type)
{
	struct pair *pair = connect_pair(type);

	if (!pair)
		return;
	placing->pair = pair;
	placing->remote = NULL;
	if (type != IB_QPT_UD)
		placing->remote = map_buffer(&pair->responder, pair->responder.buffer, BUFFER_SIZE);
	if (placing->remote)
		register_region(&pair->responder, placing->remote, FULL_ACCESS);
	move_to(&pair->requester, IB_QPS_RESET);
	move_to(&pair->responder, IB_QPS_RESET);
	for_each(fault, faults) {
		placing->fault = fault;
		if (fault->types & BIT(type))
			check_fault(placing, type);
	}
	destroy_region(placing->remote);
	destroy_pair(pair);
}

void test_bad_requests(void)
{
	static struct placing placing;

	placing.foreign_pd = ib_alloc_pd(client, 0);
	if (!expect_created(placing.foreign_pd))
		return;
	for_each(type, all_types)
		check_type(&placing, *type);
	ib_dealloc_pd(placing.foreign_pd);
}
