// SPDX-License-Identifier: GPL-2.0
/*
 * A program overwrites its own mapped rings during traffic. That may cost it
 * those QPs and CQs, but no other QP, and no memory outside its MRs.
 */
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

/* Two ends, each with two queues and two CQs. */
#define RINGS_PER_PAIR 8
#define ROUNDS (slowness > 1 ? 4 : 16)
#define DOORBELLS 16

struct ring {
	struct rxe_queue_buf *header;
	uint32_t slot_size, index_mask;
};

struct scribbler {
	struct ring rings[RINGS_PER_PAIR];
	unsigned int seed;
	atomic_bool stop;
};

/* Lists the rings that this process has mapped, except those in `known`. */
static void find_rings(struct ring *found, const struct ring *known, int known_count)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		struct rxe_queue_buf *header;
		bool is_new = true;

		if (!strstr(line, "/dev/infiniband/uverbs"))
			continue;
		CHECK_EQ(sscanf(line, "%p", (void **)&header), 1);
		for (int i = 0; i < known_count; i++)
			is_new &= known[i].header != header;
		if (!is_new)
			continue;
		CHECK(count < RINGS_PER_PAIR);
		found[count++] = (struct ring){ header, 1 << header->log2_elem_size, header->index_mask };
	}
	fclose(maps);
	CHECK_EQ(count, RINGS_PER_PAIR);
}

static uint32_t hostile_word(unsigned int *seed, uint32_t old)
{
	switch (rand_r(seed) % 5) {
	case 0:
		return rand_r(seed) % 40;
	case 1:
		return -(rand_r(seed) % 40);
	case 2:
		return old ^ 1u << rand_r(seed) % 32;
	case 3:
		return 1u << rand_r(seed) % 32;
	default:
		return (uint32_t)rand_r(seed) << 16 ^ rand_r(seed);
	}
}

static void scribble(struct ring *ring, unsigned int *seed)
{
	uint32_t *header_words[] = { &ring->header->log2_elem_size, &ring->header->index_mask,
				     &ring->header->producer_index, &ring->header->consumer_index };
	size_t slot = rand_r(seed) % (ring->index_mask + 1) * ring->slot_size;
	/* Most of a slot is room for SGEs that our requests do not use. */
	size_t used = ring->slot_size < 256 ? ring->slot_size : 256;
	volatile uint32_t *word = (uint32_t *)(ring->header->data + slot) + rand_r(seed) % (used / 4);

	if (rand_r(seed) % 16 == 0)
		word = header_words[rand_r(seed) % 4];
	*word = hostile_word(seed, *word);
	/* Hands the kernel old requests again, some of them damaged by now. */
	if (rand_r(seed) % 4 == 0)
		ring->header->producer_index = (ring->header->producer_index + 1) & ring->index_mask;
}

static void *keep_scribbling(void *argument)
{
	struct scribbler *scribbler = argument;

	do {
		for (int i = 0; i < 8; i++)
			for_each(ring, scribbler->rings)
				scribble(ring, &scribbler->seed);
		usleep(100);
	} while (!scribbler->stop);
	return NULL;
}

/* As librxe does it, but without trusting the ring. */
static void ring_doorbell(struct ibv_qp *qp)
{
	struct ib_uverbs_post_send_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} command = {
		{ IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, sizeof(response) / 4 },
		{ (uintptr_t)&response, qp->handle, .wqe_size = sizeof(struct ibv_send_wr) },
	};

	CHECK_EQ(write(qp->context->cmd_fd, &command, sizeof(command)), sizeof(command));
}

/* Leaves a valid request in every slot, so that small damage gets past the first checks. */
static void fill_slots(struct endpoint *end)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
					       IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct request requests[QUEUE_DEPTH];

	for (int lap = 0; lap < 2; lap++) {
		for (int id = 0; id < QUEUE_DEPTH; id++) {
			enum ibv_wr_opcode opcode = opcodes[random() % 4];

			if (!supports(end->options.type, opcode))
				opcode = IBV_WR_SEND;
			requests[id] = request_at(end, id, opcode, 1024 * (id + 1), is_atomic(opcode) ? 8 : 600);
			if (takes_receive(opcode))
				post_receive(end->peer, id, 1024 * (id + 1), 600);
		}
		post_list(end, requests, QUEUE_DEPTH);
		for (int id = 0; id < QUEUE_DEPTH; id++) {
			expect_success(end->send_cq, id);
			if (takes_receive(requests[id].wr.opcode))
				expect_success(end->peer->receive_cq, id);
		}
	}
}

static void overwrite_rings(const struct params *params)
{
	struct pair *bystander = connect_pair(default_options(IBV_QPT_RC));
	struct ring spared[RINGS_PER_PAIR];

	find_rings(spared, NULL, 0);
	for (int round = 0; round < ROUNDS; round++) {
		struct pair *victim = connect_pair(default_options(params->type));
		struct endpoint *ends[] = { &victim->requester, &victim->responder };
		struct scribbler scribbler = { .seed = random() };
		pthread_t thread;

		doing("round %d, seed %u", round, random_seed);
		find_rings(scribbler.rings, spared, RINGS_PER_PAIR);
		fill_slots(&victim->requester);
		CHECK_EQ(pthread_create(&thread, NULL, keep_scribbling, &scribbler), 0);
		for (int i = 0; i < DOORBELLS; i++) {
			for_each(end, ends) {
				CHECK_EQ(ibv_req_notify_cq((*end)->send_cq, false), 0);
				ring_doorbell((*end)->qp);
			}
			exchange(&bystander->requester);
		}
		for_each(end, ends)
			CHECK_EQ(move_to(*end, IBV_QPS_ERR), 0);
		scribbler.stop = true;
		CHECK_EQ(pthread_join(thread, NULL), 0);
		for_each(end, ends)
			CHECK_EQ(move_to(*end, IBV_QPS_RESET), 0);
		for_each(end, ends)
			accept_memory(*end, 0, BUFFER_SIZE);
		destroy_pair(victim);
	}
	destroy_pair(bystander);
}

void add_hostile_ring_cases(void)
{
	for_each(type, all_types)
		add_case(overwrite_rings, (struct params){ *type }, "overwriting %s rings spares a bystander",
			 type_name(*type));
}
