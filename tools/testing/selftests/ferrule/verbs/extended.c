// SPDX-License-Identifier: GPL-2.0
/* The extended QP API, whose work requests librxe fills in differently. */
#include <string.h>

#include "work.h"

#define OFFSET 1000
#define LENGTH 100

enum data_form { ONE_SGE, UNEQUAL_SGES, INLINE_DATA };

static struct pair *connect_extended_pair(enum ibv_qp_type type)
{
	struct options options = default_options(type);

	options.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	if (type != IBV_QPT_UD)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
				    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	return connect_pair(options);
}

static struct ibv_qp_ex *start_request(struct endpoint *end)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	CHECK(qp);
	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_operation(struct ibv_qp_ex *qp, struct endpoint *end, enum ibv_wr_opcode opcode)
{
	uint64_t address = (uintptr_t)end->peer->buffer + OFFSET;
	uint32_t rkey = end->peer->mr->rkey;

	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, IMMEDIATE);
	else if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, rkey, address);
	else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, rkey, address, IMMEDIATE);
	else
		ibv_wr_rdma_read(qp, rkey, address);
	if (end->options.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, end->ah, end->peer->qp->qp_num, QKEY);
}

static void set_data(struct ibv_qp_ex *qp, struct endpoint *end, enum data_form form)
{
	struct ibv_sge sges[] = { sge_at(end, OFFSET, 7), sge_at(end, OFFSET + 7, LENGTH - 7) };

	if (form == ONE_SGE)
		ibv_wr_set_sge(qp, end->mr->lkey, sges[0].addr, LENGTH);
	else if (form == UNEQUAL_SGES)
		ibv_wr_set_sge_list(qp, 2, sges);
	else
		ibv_wr_set_inline_data(qp, end->buffer + OFFSET, LENGTH);
}

static void transfer(const struct params *params)
{
	struct pair *pair = connect_extended_pair(params->type);
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct ibv_qp_ex *qp = start_request(requester);

	if (takes_receive(params->opcode))
		post_receive(responder, 2, OFFSET, LENGTH);
	set_operation(qp, requester, params->opcode);
	set_data(qp, requester, params->variant);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	expect_success(requester->send_cq, 1);
	if (takes_receive(params->opcode)) {
		struct ibv_wc wc = expect_success(responder->receive_cq, 2);

		CHECK_EQ(wc.byte_len, header_size(responder) + LENGTH);
		if (has_immediate(params->opcode))
			CHECK_EQ(wc.imm_data, IMMEDIATE);
	}
	expect_copy(params->opcode == IBV_WR_RDMA_READ ? requester : responder, OFFSET, LENGTH);
	exchange(requester);
	destroy_pair(pair);
}

static void atomics(const struct params *params)
{
	struct pair *pair = connect_extended_pair(IBV_QPT_RC);
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	uint64_t *found = (uint64_t *)requester->buffer, *target = (uint64_t *)responder->buffer;
	struct ibv_qp_ex *qp = start_request(requester);

	*target = 40;
	ibv_wr_atomic_fetch_add(qp, responder->mr->rkey, (uintptr_t)target, 2);
	ibv_wr_set_sge(qp, requester->mr->lkey, (uintptr_t)&found[0], 8);
	qp->wr_id = 2;
	ibv_wr_atomic_cmp_swp(qp, responder->mr->rkey, (uintptr_t)target, 42, 7);
	ibv_wr_set_sge(qp, requester->mr->lkey, (uintptr_t)&found[1], 8);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	expect_success(requester->send_cq, 1);
	expect_success(requester->send_cq, 2);
	CHECK_EQ(found[0], 40);
	CHECK_EQ(found[1], 42);
	CHECK_EQ(*target, 7);
	accept_memory(requester, 0, 16);
	accept_memory(responder, 0, 8);
	destroy_pair(pair);
}

void add_extended_cases(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
					       IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ };
	const char *const forms[] = { "one SGE", "unequal SGEs", "inline data" };

	for_each(type, all_types)
		for_each(opcode, opcodes)
			for (enum data_form form = ONE_SGE; form <= INLINE_DATA; form++) {
				struct params params = { *type, *opcode, .variant = form };

				if (!supports(*type, *opcode) ||
				    (*opcode == IBV_WR_RDMA_READ && form == INLINE_DATA))
					continue;
				add_case(transfer, params, "%s %s with %s", type_name(*type),
					 opcode_name(*opcode), forms[form]);
			}
	add_case(atomics, (struct params){}, "both atomics in one batch");
}
