// SPDX-License-Identifier: GPL-2.0
/* Posting work requests, and waiting for their completions. */
#include <linux/random.h>

#include "consumer.h"

#define SLOT_SIZE 256
#define REGISTRATION_ID 1000

u8 *slot(struct end *end, u64 id)
{
	return end->buffer + id * SLOT_SIZE % BUFFER_SIZE + GRH_SIZE;
}

/* A signalled request. One that names the peer's memory still needs its rkey. */
void prepare(struct request *request, struct end *end, u64 id, enum ib_wr_opcode opcode)
{
	memset(request, 0, sizeof(*request));
	request->wr.wr_id = id;
	request->wr.opcode = opcode;
	request->wr.send_flags = IB_SEND_SIGNALED;
	request->wr.sg_list = request->sges;
	request->wr.num_sge = 1;
	request->sges[0].addr = (uintptr_t)slot(end, id);
	request->sges[0].length = opcode == IB_WR_ATOMIC_FETCH_AND_ADD ? 8 : LENGTH;
	request->sges[0].lkey = end->pd->local_dma_lkey;
	if (end->ah) {
		request->ud.ah = end->ah;
		request->ud.remote_qpn = end->peer->qp->qp_num;
		request->ud.remote_qkey = QKEY;
	} else if (opcode == IB_WR_ATOMIC_FETCH_AND_ADD) {
		request->atomic.remote_addr = (uintptr_t)slot(end->peer, id);
	} else {
		request->rdma.remote_addr = (uintptr_t)slot(end->peer, id);
	}
}

void post(struct end *end, struct request *requests, int count)
{
	for (int i = 0; i < count; i++)
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
	expect_eq(ib_post_send(end->qp, &requests->wr, NULL), 0);
}

void post_with_interrupts_off(struct end *end, struct request *requests, int count)
{
	guard(irqsave)();
	post(end, requests, count);
}

/* Those with an odd ID are unsignalled. */
int try_send(struct end *end, u64 id)
{
	struct request request;

	prepare(&request, end, id, IB_WR_SEND);
	if (id % 2)
		request.wr.send_flags = 0;
	return ib_post_send(end->qp, &request.wr, NULL);
}

int try_receive(struct end *end, u64 id)
{
	u32 header = end->ah ? GRH_SIZE : 0;
	struct ib_sge sge = { (uintptr_t)slot(end, id) - header, header + LENGTH,
			      end->pd->local_dma_lkey };
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ib_post_recv(end->qp, &wr, NULL);
}

struct ib_wc expect_completion(struct ib_cq *cq, u64 id, enum ib_wc_status status)
{
	struct ib_wc wc = {};

	await(ib_poll_cq(cq, 1, &wc) == 1);
	expect_eq(wc.wr_id, id);
	expect_eq(wc.status, status);
	return wc;
}

bool is_empty(struct ib_cq *cq)
{
	struct ib_wc wc;

	return ib_poll_cq(cq, 1, &wc) == 0;
}

void arm(struct end *end)
{
	ib_req_notify_cq(end->send_cq, IB_CQ_NEXT_COMP);
	ib_req_notify_cq(end->receive_cq, IB_CQ_NEXT_COMP);
}

/* Sends one message to the peer, and checks its completions and data. */
void exchange(struct end *end, u64 id)
{
	struct request request;

	get_random_bytes(slot(end, id), LENGTH);
	expect_eq(try_receive(end->peer, id), 0);
	prepare(&request, end, id, IB_WR_SEND);
	post(end, &request, 1);
	expect_completion(end->send_cq, id, IB_WC_SUCCESS);
	expect_completion(end->peer->receive_cq, id, IB_WC_SUCCESS);
	expect(!memcmp(slot(end, id), slot(end->peer, id), LENGTH));
}

/* A fast-registration region that is not registered yet, or NULL. */
struct ib_mr *map_buffer(struct end *end, void *start, size_t length)
{
	struct ib_mr *mr = ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, BUFFER_SIZE / PAGE_SIZE);
	struct scatterlist list;

	if (!expect_created(mr))
		return NULL;
	sg_init_one(&list, start, length);
	expect_eq(ib_dma_map_sg(end->pd->device, &list, 1, DMA_BIDIRECTIONAL), 1);
	expect_eq(ib_map_mr_sg(mr, &list, 1, NULL, PAGE_SIZE), 1);
	return mr;
}

void register_region(struct end *end, struct ib_mr *mr, int access)
{
	struct request request;

	prepare(&request, end, REGISTRATION_ID, IB_WR_REG_MR);
	request.reg.mr = mr;
	request.reg.key = mr->rkey;
	request.reg.access = access;
	post(end, &request, 1);
	expect_eq(expect_completion(end->send_cq, REGISTRATION_ID, IB_WC_SUCCESS).opcode,
		  IB_WC_REG_MR);
}

void invalidate(struct end *end, u32 key)
{
	struct request request;

	prepare(&request, end, REGISTRATION_ID, IB_WR_LOCAL_INV);
	request.wr.ex.invalidate_rkey = key;
	post(end, &request, 1);
	expect_eq(expect_completion(end->send_cq, REGISTRATION_ID, IB_WC_SUCCESS).opcode,
		  IB_WC_LOCAL_INV);
}

void destroy_region(struct ib_mr *mr)
{
	if (mr)
		expect_eq(ib_dereg_mr(mr), 0);
}
