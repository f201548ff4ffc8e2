// SPDX-License-Identifier: GPL-2.0
/* A request that the responder must refuse touches none of its memory. */
#include "bad_memory.h"
#include "work.h"

#define OFFSET 1024
#define LENGTH 64

static struct request bad_request(struct endpoint *end, const struct params *params)
{
	/* Several packets, of which the first lie within the region. */
	uint32_t length = is_atomic(params->opcode) ? 8 : 3 * mtu_bytes(end);
	struct request request = request_at(end, 2, params->opcode, 2 * OFFSET, length);
	struct ibv_sge target = bad_memory(end->peer, params->variant, length, true);

	aim_request(&request, target.addr, target.lkey);
	if (is_atomic(params->opcode))
		request.wr.wr.atomic.compare_add = 1;
	return request;
}

static void check_refusal(struct pair *pair, struct request bad, enum ibv_wc_status status)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request requests[] = {
		request_at(requester, 1, IBV_WR_SEND, OFFSET, LENGTH),
		bad,
		request_at(requester, 3, IBV_WR_RDMA_WRITE, OFFSET + LENGTH, LENGTH),
	};

	requests[1].wr.send_flags = 0;
	post_receive(responder, 1, OFFSET, LENGTH);
	post_list(requester, requests, 3);
	expect_success(requester->send_cq, 1);
	expect_completion(requester->send_cq, 2, status);
	expect_flush(requester->send_cq, 3);
	expect_success(responder->receive_cq, 1);
	expect_copy(responder, OFFSET, LENGTH);
	await_state(requester, IBV_QPS_ERR);
	await_state(responder, IBV_QPS_ERR);
	destroy_pair(pair);
}

static void reliable_access_error(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));

	check_refusal(pair, bad_request(&pair->requester, params), IBV_WC_REM_ACCESS_ERR);
}

/* An operation that the QP has not enabled is an invalid request, whatever its key. */
static void disabled_on_the_qp(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct pair *pair;

	options.qp_access &= ~params->flags;
	pair = connect_pair(options);
	check_refusal(pair, request_at(&pair->requester, 2, params->opcode, 0, 8), IBV_WC_REM_INV_REQ_ERR);
}

static void unreliable_write_is_dropped(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_UC));
	struct endpoint *requester = &pair->requester;

	post(requester, bad_request(requester, params));
	expect_success(requester->send_cq, 2);
	exchange(requester);
	destroy_pair(pair);
}

void add_remote_error_cases(void)
{
	const struct params operations[] = {
		{ .opcode = IBV_WR_RDMA_WRITE, .flags = IBV_ACCESS_REMOTE_WRITE },
		{ .opcode = IBV_WR_RDMA_READ, .flags = IBV_ACCESS_REMOTE_READ },
		{ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .flags = IBV_ACCESS_REMOTE_ATOMIC },
	};

	for_each(operation, operations) {
		const char *name = opcode_name(operation->opcode);
		struct params params = *operation;

		add_case(disabled_on_the_qp, params, "RC %s that the responder has not enabled", name);
		for (params.variant = 0; params.variant < MEMORY_FAULTS; params.variant++) {
			const char *fault = memory_fault_names[params.variant];

			add_case(reliable_access_error, params, "RC %s with %s", name, fault);
			if (supports(IBV_QPT_UC, params.opcode))
				add_case(unreliable_write_is_dropped, params, "UC %s with %s", name, fault);
		}
	}
}
