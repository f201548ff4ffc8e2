// SPDX-License-Identifier: GPL-2.0
/* Every data opcode on every QP type: the right bytes move, and no others. */
#include <stdlib.h>
#include <string.h>

#include "work.h"

#define SGE_GAP 13

struct shape {
	uint32_t length;
	size_t local_offset, remote_offset;
	int local_sges, receive_sges;
	unsigned int flags;
};

/* Cuts a message into uneven pieces, with gaps between them. */
static void scatter(const struct endpoint *end, struct ibv_sge *sges, int count, size_t offset,
		    uint32_t length)
{
	for (int i = 0; i < count; i++) {
		uint32_t piece = i == count - 1 ? length : random() % (length / 2 + 1);

		sges[i] = sge_at(end, offset, piece);
		offset += piece + SGE_GAP;
		length -= piece;
	}
}

static uint8_t *expected_bytes(struct endpoint *end, const struct ibv_sge *sge)
{
	return end->expected + (sge->addr - (uintptr_t)end->buffer);
}

static void expect_scattered_copy(struct endpoint *to, const struct ibv_sge *to_sges, int to_count,
				  const struct ibv_sge *from_sges, int from_count)
{
	static uint8_t message[BUFFER_SIZE];
	uint8_t *cursor = message;

	for (const struct ibv_sge *sge = from_sges; sge < from_sges + from_count; sge++)
		cursor = mempcpy(cursor, expected_bytes(to->peer, sge), sge->length);
	cursor = message;
	for (const struct ibv_sge *sge = to_sges; sge < to_sges + to_count; sge++) {
		memcpy(expected_bytes(to, sge), cursor, sge->length);
		cursor += sge->length;
	}
}

static void check_receive(struct endpoint *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_wc wc = expect_success(end->receive_cq, 2);

	CHECK_EQ(wc.opcode, is_send(opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK_EQ(wc.byte_len, header_size(end) + length);
	CHECK_EQ(!!(wc.wc_flags & IBV_WC_WITH_IMM), has_immediate(opcode));
	if (has_immediate(opcode))
		CHECK_EQ(wc.imm_data, IMMEDIATE);
	if (end->options.type == IBV_QPT_UD) {
		CHECK(wc.wc_flags & IBV_WC_GRH);
		CHECK_EQ(wc.src_qp, end->peer->qp->qp_num);
		accept_memory(end, 0, GRH_SIZE);
	}
}

/* An unreliable WRITE may complete before it lands. A SEND behind it shows that it has. */
static void await_delivery(struct endpoint *requester)
{
	post_receive(requester->peer, 3, GRH_SIZE, 0);
	post(requester, request_at(requester, 3, IBV_WR_SEND, 0, 0));
	expect_success(requester->send_cq, 3);
	expect_success(requester->peer->receive_cq, 3);
}

static void transfer(struct pair *pair, enum ibv_wr_opcode opcode, struct shape shape)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request request = request_at(requester, 1, opcode, shape.remote_offset, 0);
	/* The first is for a UD header. */
	struct ibv_sge receive[MAX_SGES] = { sge_at(responder, 0, GRH_SIZE) }, *remote = receive + 1;
	int remote_count = is_send(opcode) ? shape.receive_sges : 1;
	bool datagram = responder->options.type == IBV_QPT_UD;
	struct ibv_wc wc;

	doing("%u bytes from offset %zu in %d SGEs, to offset %zu in %d", shape.length,
	      shape.local_offset, shape.local_sges, shape.remote_offset, remote_count);
	request.wr.num_sge = shape.local_sges;
	request.wr.send_flags |= shape.flags;
	scatter(requester, request.sges, shape.local_sges, shape.local_offset, shape.length);
	scatter(responder, remote, remote_count, shape.remote_offset, shape.length);
	if (opcode == IBV_WR_RDMA_READ)
		expect_scattered_copy(requester, request.sges, shape.local_sges, remote, 1);
	else
		expect_scattered_copy(responder, remote, remote_count, request.sges, shape.local_sges);
	/* Inline data needs no key. */
	for (int i = 0; i < shape.local_sges && shape.flags & IBV_SEND_INLINE; i++)
		request.sges[i].lkey = 0;

	if (takes_receive(opcode))
		post_receive_list(responder, 2, remote - datagram,
				  is_send(opcode) ? remote_count + datagram : 0);
	post(requester, request);
	wc = expect_success(requester->send_cq, 1);
	if (opcode == IBV_WR_RDMA_READ) {
		CHECK_EQ(wc.opcode, IBV_WC_RDMA_READ);
		CHECK_EQ(wc.byte_len, shape.length);
	} else {
		CHECK_EQ(wc.opcode, is_send(opcode) ? IBV_WC_SEND : IBV_WC_RDMA_WRITE);
	}
	if (takes_receive(opcode))
		check_receive(responder, opcode, shape.length);
	else if (requester->options.type == IBV_QPT_UC)
		await_delivery(requester);
	check_memory(requester);
	check_memory(responder);
}

static struct shape unaligned_shape(uint32_t length)
{
	return (struct shape){
		.length = length,
		.local_offset = random() % 65536,
		.remote_offset = GRH_SIZE + random() % 65536,
		.local_sges = 1,
		.receive_sges = 1,
	};
}

static void every_size(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	uint32_t mtu = mtu_bytes(&pair->requester);
	uint32_t lengths[] = { 0, 1, 2, 3, 4, 5, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 2, 65536, 150001 };

	for_each(length, lengths) {
		struct shape shape = unaligned_shape(*length);

		if (params->type == IBV_QPT_UD && *length > mtu)
			break;
		if (params->variant) {
			shape.local_sges = MAX_SGES;
			shape.receive_sges = MAX_SGES - 1;
		}
		transfer(pair, params->opcode, shape);
	}
	destroy_pair(pair);
}

static void edges_of_the_region(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct shape empty = { .remote_offset = GRH_SIZE }, last = unaligned_shape(777);

	transfer(pair, params->opcode, empty);
	last.local_offset = last.remote_offset = BUFFER_SIZE - last.length;
	transfer(pair, params->opcode, last);
	destroy_pair(pair);
}

static void inline_data(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	const uint32_t lengths[] = { 0, 1, 17, MAX_INLINE };

	for_each(length, lengths) {
		struct shape shape = unaligned_shape(*length);

		shape.flags = IBV_SEND_INLINE;
		shape.local_sges = 1 + random() % 4;
		transfer(pair, params->opcode, shape);
	}
	destroy_pair(pair);
}

static void psn_wrap(const struct params *params)
{
	struct options options = default_options(params->type);

	/* The wrap falls after each of a message's three packets in turn. */
	for (int before = 1; before <= 3; before++) {
		struct pair *pair;
		uint32_t length;

		options.first_psn = (1 << 24) - before;
		pair = connect_pair(options);
		length = mtu_bytes(&pair->requester) * (params->type == IBV_QPT_UD ? 1 : 3);
		for (int i = 0; i < 4; i++)
			transfer(pair, params->opcode, unaligned_shape(length));
		destroy_pair(pair);
	}
}

/* The specification lets a request of no bytes carry any key. */
static void empty_request_ignores_rkey(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct request request = request_at(&pair->requester, 1, params->opcode, 0, 0);

	aim_request(&request, 0, 0);
	post(&pair->requester, request);
	expect_success(pair->requester.send_cq, 1);
	destroy_pair(pair);
}

static void datagram_reply(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(IBV_QPT_UD));
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct ibv_wc wc;

	post_receive(responder, 1, GRH_SIZE, 8);
	post(requester, request_at(requester, 1, IBV_WR_SEND, GRH_SIZE, 8));
	expect_success(requester->send_cq, 1);
	wc = expect_success(responder->receive_cq, 1);
	expect_copy(responder, GRH_SIZE, 8);
	CHECK_EQ(ibv_destroy_ah(responder->ah), 0);
	CHECK(responder->ah = ibv_create_ah_from_wc(responder->pd, &wc, (void *)responder->buffer, 1));
	exchange(responder);
	destroy_pair(pair);
}

void add_transfer_cases(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
					       IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ };

	for_each(type, all_types) {
		for_each(opcode, opcodes) {
			struct params params = { .type = *type, .opcode = *opcode };
			const char *qp = type_name(*type), *op = opcode_name(*opcode);

			if (!supports(*type, *opcode))
				continue;
			add_case(every_size, params, "%s %s of every size", qp, op);
			add_case(edges_of_the_region, params, "%s %s with no SGE, and of the last bytes", qp, op);
			add_case(psn_wrap, params, "%s %s across the PSN wrap", qp, op);
			if (*opcode != IBV_WR_RDMA_READ)
				add_case(inline_data, params, "%s %s inline", qp, op);
			params.variant = true;
			add_case(every_size, params, "%s %s with many SGEs", qp, op);
		}
	}
	add_case(empty_request_ignores_rkey, (struct params){ .opcode = IBV_WR_RDMA_WRITE },
		 "an empty WRITE needs no rkey");
	add_case(empty_request_ignores_rkey, (struct params){ .opcode = IBV_WR_RDMA_READ },
		 "an empty READ needs no rkey");
	add_case(datagram_reply, (struct params){}, "a UD header gives the way back");
}
