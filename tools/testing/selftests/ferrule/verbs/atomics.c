// SPDX-License-Identifier: GPL-2.0
/* Compare-and-swap and fetch-and-add. */
#include <string.h>

#include "work.h"

static uint64_t *word(uint8_t *buffer, int index)
{
	return (uint64_t *)buffer + index;
}

/* Works on the peer's word 0, and puts what it found in our word `id`. */
static struct request atomic(struct endpoint *end, int id, enum ibv_wr_opcode opcode,
			     uint64_t compare_or_add, uint64_t swap)
{
	struct request request = request_at(end, id, opcode, 0, 8);

	request.sges[0] = sge_at(end, 8 * id, 8);
	request.wr.wr.atomic.compare_add = compare_or_add;
	request.wr.wr.atomic.swap = swap;
	return request;
}

static void apply(struct pair *pair, struct request request, uint64_t before, uint64_t after)
{
	struct ibv_wc wc;

	*word(pair->responder.buffer, 0) = before;
	post(&pair->requester, request);
	wc = expect_success(pair->requester.send_cq, 0);
	CHECK_EQ(wc.opcode, request.wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP :
									     IBV_WC_FETCH_ADD);
	CHECK_EQ(wc.byte_len, 8);
	*word(pair->requester.expected, 0) = before;
	*word(pair->responder.expected, 0) = after;
	check_memory(&pair->requester);
	check_memory(&pair->responder);
}

static void compare_and_swap(const struct params *params)
{
	const uint64_t old = 0x0102030405060708, new = 0xf1f2f3f4f5f6f7f8;
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct request request = atomic(&pair->requester, 0, IBV_WR_ATOMIC_CMP_AND_SWP, old, new);

	apply(pair, request, old, new);
	apply(pair, request, old ^ 1, old ^ 1);
	apply(pair, request, old ^ 1ul << 63, old ^ 1ul << 63);
	destroy_pair(pair);
}

static void fetch_and_add(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct request request = atomic(&pair->requester, 0, IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0);

	apply(pair, request, 10, 15);
	apply(pair, request, UINT32_MAX, UINT32_MAX + 5ul);
	apply(pair, request, UINT64_MAX, 4);
	destroy_pair(pair);
}

static void more_than_the_limit(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct request requests[QUEUE_DEPTH];
	struct pair *pair;

	options.first_psn = (1 << 24) - QUEUE_DEPTH / 2;
	pair = connect_pair(options);
	*word(pair->responder.buffer, 0) = 0;
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		requests[i] = atomic(&pair->requester, i, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0);
		*word(pair->requester.expected, i) = i;
	}
	*word(pair->responder.expected, 0) = QUEUE_DEPTH;
	post_list(&pair->requester, requests, QUEUE_DEPTH);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		expect_success(pair->requester.send_cq, i);
	destroy_pair(pair);
}

static void fence(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request requests[] = {
		atomic(requester, 1, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0),
		request_at(requester, 2, IBV_WR_RDMA_WRITE, 8, 8),
	};

	requests[1].wr.send_flags |= IBV_SEND_FENCE;
	post_list(requester, requests, 2);
	expect_success(requester->send_cq, 1);
	expect_success(requester->send_cq, 2);
	*word(requester->expected, 1) = *word(responder->expected, 0);
	expect_copy(responder, 8, 8);
	destroy_pair(pair);
}

void add_atomic_cases(void)
{
	add_case(compare_and_swap, (struct params){}, "compare and swap");
	add_case(fetch_and_add, (struct params){}, "fetch and add");
	add_case(more_than_the_limit, (struct params){}, "a full queue of atomics, across the PSN wrap");
	add_case(fence, (struct params){}, "a fenced WRITE sends what the atomic before it fetched");
}
