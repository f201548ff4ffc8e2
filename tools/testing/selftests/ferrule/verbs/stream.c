// SPDX-License-Identifier: GPL-2.0
/* Full queues of mixed RC requests, for links that lose, repeat or reorder packets. */
#include <stdlib.h>
#include <string.h>

#include "work.h"

#define BATCH 12
#define SLOT_SIZE (BUFFER_SIZE / BATCH / 8 * 8)
#define BATCHES (slowness > 1 ? 3 : 12)
#define ACK_TIMEOUT_134_MS 15

static struct request prepare(struct pair *pair, int id, enum ibv_wr_opcode opcode)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	bool fetches = !supports(IBV_QPT_UC, opcode);
	struct endpoint *source = fetches ? responder : requester;
	uint32_t length = is_atomic(opcode) ? 8 : 1 + random() % SLOT_SIZE;
	size_t offset = id * SLOT_SIZE;
	struct request request = request_at(requester, id, opcode, offset, length);
	uint8_t change = 1 + random() % 255;

	/* New bytes every time, so that a transfer that was skipped shows. */
	for (uint32_t i = 0; i < length; i++)
		source->buffer[offset + i] += change;
	accept_memory(source, offset, length);
	expect_copy(source->peer, offset, length);
	if (is_atomic(opcode)) {
		request.wr.wr.atomic.compare_add = 1;
		++*(uint64_t *)(responder->expected + offset);
	}
	if (takes_receive(opcode))
		post_receive(responder, id, offset, SLOT_SIZE);
	return request;
}

static void run_batch(struct pair *pair, const struct params *params)
{
	const enum ibv_wr_opcode mixture[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
					       IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct request requests[BATCH];

	for (int id = 0; id < BATCH; id++)
		requests[id] = prepare(pair, id, params->variant ? mixture[random() % 5] : params->opcode);
	post_list(&pair->requester, requests, BATCH);
	for (int id = 0; id < BATCH; id++) {
		expect_success(pair->requester.send_cq, id);
		if (takes_receive(requests[id].wr.opcode))
			CHECK_EQ(expect_success(pair->responder.receive_cq, id).byte_len,
				 requests[id].sges[0].length);
	}
	expect_empty(pair->responder.receive_cq);
	check_memory(&pair->requester);
	check_memory(&pair->responder);
}

static void stream(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct pair *pair;

	options.first_psn = (1 << 24) - 100;
	if (slowness == 1)
		options.ack_timeout = ACK_TIMEOUT_134_MS;
	pair = connect_pair(options);
	for (int batch = 0; batch < BATCHES; batch++) {
		doing("batch %d, seed %u", batch, random_seed);
		run_batch(pair, params);
	}
	destroy_pair(pair);
}

void add_stream_cases(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
					       IBV_WR_ATOMIC_FETCH_AND_ADD };

	for_each(opcode, opcodes)
		add_case(stream, (struct params){ .opcode = *opcode }, "a stream of only %s", opcode_name(*opcode));
	add_case(stream, (struct params){ .variant = true }, "a stream of mixed requests");
}
