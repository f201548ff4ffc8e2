// SPDX-License-Identifier: GPL-2.0
/*
 * A bad work request completes with its own status, signalled or not. Those
 * before it finish, and those after it flush without reaching the peer.
 */
#include "bad_memory.h"
#include "work.h"

#define LENGTH 64
#define FOLLOWERS 2

/* Faults of the request itself, numbered on from those of its memory. */
enum { BAD_SECOND_SGE = MEMORY_FAULTS, UNSUPPORTED_OPCODE };

static size_t slot(int id)
{
	return 1024 * (id + 1);
}

static struct request bad_request(struct endpoint *end, int id, const struct params *params)
{
	uint32_t length = is_atomic(params->opcode) ? 8 : LENGTH;
	struct request request = request_at(end, id, params->opcode, slot(id), length);

	request.wr.send_flags = params->flags;
	if (params->variant == BAD_SECOND_SGE)
		request.sges[request.wr.num_sge++] = bad_memory(end, WRONG_KEY, length, false);
	else if (params->variant != UNSUPPORTED_OPCODE)
		request.sges[0] = bad_memory(end, params->variant, length, false);
	return request;
}

static void check_one_placing(struct pair *pair, const struct params *params)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	const int bad = params->count, total = bad + 1 + FOLLOWERS;
	struct request requests[total];
	enum ibv_qp_state state;

	for (int id = 0; id < total; id++) {
		requests[id] = request_at(requester, id, IBV_WR_SEND, slot(id), LENGTH);
		post_receive(responder, id, slot(id), LENGTH);
	}
	requests[bad] = bad_request(requester, bad, params);
	requests[bad + 1].wr.send_flags = 0;
	post_list(requester, requests, total);

	for (int id = 0; id < bad; id++) {
		expect_success(requester->send_cq, id);
		expect_success(responder->receive_cq, id);
		expect_copy(responder, slot(id), LENGTH);
	}
	expect_completion(requester->send_cq, bad,
			  params->variant == UNSUPPORTED_OPCODE ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_PROT_ERR);
	for (int id = bad + 1; id < total; id++)
		expect_flush(requester->send_cq, id);
	state = state_of(requester);
	CHECK(state == IBV_QPS_ERR || (state == IBV_QPS_SQE && params->type != IBV_QPT_RC));
	expect_empty(requester->send_cq);

	/* A READ or an atomic may find its fault only when the answer comes, after later sends. */
	if (!supports(IBV_QPT_UC, params->opcode) && params->type == IBV_QPT_RC) {
		CHECK_EQ(move_to(responder, IBV_QPS_RESET), 0);
		while (ibv_poll_cq(responder->receive_cq, 1, &(struct ibv_wc){}) > 0)
			;
		accept_memory(responder, slot(bad), slot(total) - slot(bad));
		accept_memory(requester, slot(bad), LENGTH);
	}
	expect_empty(responder->receive_cq);
	check_memory(requester);
	check_memory(responder);
}

static void bad_request_everywhere(const struct params *shared)
{
	const unsigned int signalling[] = { IBV_SEND_SIGNALED, 0 };
	const int good_ones_before[] = { 0, 3 };
	struct pair *pair = create_pair(default_options(shared->type));
	struct params params = *shared;

	for_each(flags, signalling) {
		for_each(count, good_ones_before) {
			params.flags = *flags;
			params.count = *count;
			doing("%s, behind %d good requests", *flags ? "signalled" : "unsignalled", *count);
			/* Far from the last round's PSNs, in case a packet of it is still on its way. */
			pair->requester.options.first_psn += 1000;
			bring_up(&pair->requester);
			bring_up(&pair->responder);
			check_one_placing(pair, &params);
			CHECK_EQ(move_to(&pair->requester, IBV_QPS_RESET), 0);
			CHECK_EQ(move_to(&pair->responder, IBV_QPS_RESET), 0);
		}
	}
	destroy_pair(pair);
}

/* Unsignalled sends leave it to the next to ask for an ACK, and no time-out would bring one. */
static void bad_request_behind_unsignalled(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct request requests[3];
	struct pair *pair;

	options.ack_timeout = 0;
	pair = connect_pair(options);
	for (int id = 0; id < 3; id++) {
		requests[id] = request_at(&pair->requester, id, IBV_WR_SEND, slot(id), LENGTH);
		requests[id].wr.send_flags = 0;
		post_receive(&pair->responder, id, slot(id), LENGTH);
	}
	requests[2].sges[0] = bad_memory(&pair->requester, WRONG_KEY, params->count, false);
	post_list(&pair->requester, requests, 3);
	expect_completion(pair->requester.send_cq, 2, IBV_WC_LOC_PROT_ERR);
	for (int id = 0; id < 2; id++) {
		expect_success(pair->responder.receive_cq, id);
		expect_copy(&pair->responder, slot(id), LENGTH);
	}
	destroy_pair(pair);
}

static void add_fault(enum ibv_qp_type type, enum ibv_wr_opcode opcode, int fault, const char *name)
{
	add_case(bad_request_everywhere, (struct params){ type, opcode, .variant = fault },
		 "%s %s with %s", type_name(type), opcode_name(opcode), name);
}

void add_local_error_cases(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
					       IBV_WR_ATOMIC_FETCH_AND_ADD };

	for (int length = LENGTH; length <= 2 * LENGTH; length *= 2)
		add_case(bad_request_behind_unsignalled, (struct params){ IBV_QPT_RC, .count = length },
			 "a bad send of %d bytes behind unsignalled ones, with no time-out", length);
	for_each(type, all_types) {
		for_each(opcode, opcodes) {
			bool writes_locally = !supports(IBV_QPT_UC, *opcode);

			if (!supports(*type, *opcode)) {
				/* librxe itself refuses an atomic whose target it reads from a UD address. */
				if (*type != IBV_QPT_UD || !is_atomic(*opcode))
					add_fault(*type, *opcode, UNSUPPORTED_OPCODE, "the wrong QP type");
				continue;
			}
			for (int fault = 0; fault < MEMORY_FAULTS; fault++)
				if (fault != NO_PERMISSION || writes_locally)
					add_fault(*type, *opcode, fault, memory_fault_names[fault]);
			if (!is_atomic(*opcode))
				add_fault(*type, *opcode, BAD_SECOND_SGE, "a wrong key in its second SGE");
		}
	}
}
