// SPDX-License-Identifier: GPL-2.0
/* A fast registration reaches exactly its memory, and only until its key is ended. */
#include <linux/random.h>

#include "consumer.h"

#define ACCESS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)
#define ID 1

static void write_to(struct end *end, u32 key, u64 address, u32 length, enum ib_wc_status status)
{
	struct request request;

	prepare(&request, end, ID, IB_WR_RDMA_WRITE);
	request.sges[0].length = length;
	request.rdma.rkey = key;
	request.rdma.remote_addr = address;
	get_random_bytes(slot(end, ID), length);
	post(end, &request, 1);
	expect_completion(end->send_cq, ID, status);
}

static void expect_open(struct end *end, struct ib_mr *mr)
{
	write_to(end, mr->rkey, mr->iova, LENGTH, IB_WC_SUCCESS);
	expect(!memcmp(slot(end, ID), slot(end->peer, ID), LENGTH));
}

static void expect_refused(struct end *end, u32 key, u32 length)
{
	memset(end->peer->buffer, 0, BUFFER_SIZE);
	write_to(end, key, (uintptr_t)slot(end->peer, ID), length, IB_WC_REM_ACCESS_ERR);
	expect(!memchr_inv(end->peer->buffer, 0, BUFFER_SIZE));
}

static void ends_at_its_length(struct end *end, struct ib_mr *mr)
{
	expect_refused(end, mr->rkey, LENGTH + 1);
}

static void local_invalidation(struct end *end, struct ib_mr *mr)
{
	invalidate(end->peer, mr->rkey);
	expect_refused(end, mr->rkey, LENGTH);
}

static void new_key(struct end *end, struct ib_mr *mr)
{
	u32 old = mr->rkey;

	invalidate(end->peer, old);
	ib_update_fast_reg_key(mr, ib_inc_rkey(old));
	register_region(end->peer, mr, ACCESS);
	expect_open(end, mr);
	expect_refused(end, old, LENGTH);
}

static void send_with_invalidate(struct end *end, u32 key)
{
	struct request request;

	expect_eq(try_receive(end->peer, 0), 0);
	prepare(&request, end, 0, IB_WR_SEND_WITH_INV);
	request.wr.ex.invalidate_rkey = key;
	post(end, &request, 1);
}

static void remote_invalidation(struct end *end, struct ib_mr *mr)
{
	struct ib_wc wc;

	send_with_invalidate(end, mr->rkey);
	expect_completion(end->send_cq, 0, IB_WC_SUCCESS);
	wc = expect_completion(end->peer->receive_cq, 0, IB_WC_SUCCESS);
	expect(wc.wc_flags & IB_WC_WITH_INVALIDATE);
	expect_eq(wc.ex.invalidate_rkey, mr->rkey);
	expect_refused(end, mr->rkey, LENGTH);
}

static void remote_invalidation_of_dma_key(struct end *end, struct ib_mr *mr)
{
	struct ib_wc wc = {};

	send_with_invalidate(end, end->peer->pd->local_dma_lkey);
	await(ib_poll_cq(end->send_cq, 1, &wc) == 1);
	expect(wc.status == IB_WC_REM_ACCESS_ERR || wc.status == IB_WC_REM_INV_REQ_ERR);
	await(ib_poll_cq(end->peer->receive_cq, 1, &wc) == 1);
	expect(wc.status != IB_WC_SUCCESS);
}

static void read_with_invalidate(struct end *end, struct ib_mr *mr)
{
	struct ib_mr *sink = map_buffer(end, slot(end, ID), LENGTH);
	struct request request;

	if (!sink)
		return;
	register_region(end, sink, ACCESS);
	get_random_bytes(slot(end->peer, ID), LENGTH);
	prepare(&request, end, ID, IB_WR_RDMA_READ_WITH_INV);
	request.sges[0].lkey = sink->lkey;
	request.rdma.rkey = mr->rkey;
	post(end, &request, 1);
	expect_completion(end->send_cq, ID, IB_WC_SUCCESS);
	expect(!memcmp(slot(end, ID), slot(end->peer, ID), LENGTH));
	expect_refused(end->peer, sink->rkey, LENGTH);
	destroy_region(sink);
}

static void list_with_gaps(struct end *end, struct ib_mr *unused)
{
	static const struct { u32 offset, length; } pieces[] = {
		{ 20001, 7 }, { 4090, 1500 }, { 9000, 1 }, { 12288, 4096 }, { 3, 333 },
	};
	struct ib_mr *mr = ib_alloc_mr(end->peer->pd, IB_MR_TYPE_SG_GAPS, 2 * ARRAY_SIZE(pieces));
	struct scatterlist list[ARRAY_SIZE(pieces)];
	u8 *target = end->peer->buffer, *source = slot(end, ID);
	const int count = ARRAY_SIZE(pieces);

	if (!expect_created(mr))
		return;
	memset(target, 0, BUFFER_SIZE);
	sg_init_table(list, count);
	for (int i = 0; i < count; i++)
		sg_set_buf(&list[i], target + pieces[i].offset, pieces[i].length);
	expect_eq(ib_dma_map_sg(mr->device, list, count, DMA_BIDIRECTIONAL), count);
	expect_eq(ib_map_mr_sg(mr, list, count, NULL, PAGE_SIZE), count);
	register_region(end->peer, mr, ACCESS);
	write_to(end, mr->rkey, mr->iova, mr->length, IB_WC_SUCCESS);
	for_each(piece, pieces) {
		expect(!memcmp(target + piece->offset, source, piece->length));
		memset(target + piece->offset, 0, piece->length);
		source += piece->length;
	}
	expect(!memchr_inv(target, 0, BUFFER_SIZE));
	destroy_region(mr);
}

void test_registration(void)
{
	static void (*const cases[])(struct end *end, struct ib_mr *mr) = {
		ends_at_its_length, local_invalidation, new_key, remote_invalidation,
		remote_invalidation_of_dma_key, read_with_invalidate, list_with_gaps,
	};

	for_each(run, cases) {
		struct pair *pair = connect_pair(IB_QPT_RC);
		struct ib_mr *mr;

		if (!pair)
			return;
		doing("%ps", *run);
		mr = map_buffer(&pair->responder, slot(&pair->responder, ID), LENGTH);
		if (mr) {
			register_region(&pair->responder, mr, ACCESS);
			expect_open(&pair->requester, mr);
			(*run)(&pair->requester, mr);
		}
		destroy_region(mr);
		destroy_pair(pair);
	}
}
