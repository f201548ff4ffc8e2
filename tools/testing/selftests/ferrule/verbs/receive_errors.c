// SPDX-License-Identifier: GPL-2.0
/* A message meets a receive that cannot hold it. */
#include "bad_memory.h"
#include "work.h"

#define OFFSET 1024
#define LENGTH 200

static void check_failure(struct pair *pair, uint32_t length, enum ibv_wc_status at_responder,
			  enum ibv_wc_status at_requester)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	post_receive(responder, 2, OFFSET, LENGTH);
	post(requester, request_at(requester, 1, IBV_WR_SEND, OFFSET, length));
	expect_completion(responder->receive_cq, 1, at_responder);
	if (requester->options.type != IBV_QPT_RC) {
		expect_success(requester->send_cq, 1);
		return;
	}
	expect_completion(requester->send_cq, 1, at_requester);
	expect_flush(responder->receive_cq, 2);
	await_state(requester, IBV_QPS_ERR);
	await_state(responder, IBV_QPS_ERR);
}

static void too_short(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *responder = &pair->responder;
	uint32_t room = params->count * mtu_bytes(responder) + LENGTH;

	post_receive(responder, 1, OFFSET, room);
	check_failure(pair, room + 1, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
	accept_memory(responder, OFFSET - header_size(responder), header_size(responder) + room);
	destroy_pair(pair);
}

static void bad_buffer(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *responder = &pair->responder;
	uint32_t room = header_size(responder) + LENGTH;
	struct ibv_sge sge = bad_memory(responder, params->variant, room, false);

	post_receive_list(responder, 1, &sge, 1);
	check_failure(pair, LENGTH, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
	/* The part of the range that is registered may have been filled. */
	if (params->variant == PAST_THE_END)
		accept_memory(responder, BUFFER_SIZE - room, room);
	destroy_pair(pair);
}

static void wrong_qkey(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_UD));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request stray = request_at(requester, 1, IBV_WR_SEND, 0, LENGTH / 2);

	stray.wr.wr.ud.remote_qkey ^= 1;
	post_receive(responder, 1, OFFSET, LENGTH);
	post(requester, stray);
	post(requester, request_at(requester, 2, IBV_WR_SEND, OFFSET, LENGTH));
	CHECK_EQ(expect_success(responder->receive_cq, 1).byte_len, GRH_SIZE + LENGTH);
	expect_copy(responder, OFFSET, LENGTH);
	destroy_pair(pair);
}

void add_receive_error_cases(void)
{
	for_each(type, all_types) {
		const char *name = type_name(*type);

		add_case(too_short, (struct params){ *type }, "%s receive too short", name);
		if (*type != IBV_QPT_UD)
			add_case(too_short, (struct params){ *type, .count = 2 },
				 "%s receive too short for the last of three packets", name);
		for (int fault = 0; fault < MEMORY_FAULTS; fault++)
			add_case(bad_buffer, (struct params){ *type, .variant = fault },
				 "%s receive with %s", name, memory_fault_names[fault]);
	}
	add_case(wrong_qkey, (struct params){}, "UD drops a SEND with the wrong Q_Key");
}
