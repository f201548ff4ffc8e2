// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "endpoint.h"

#define PORT 1
#define GUARD_SIZE 4096
#define GUARD_BYTE 0xa5
#define RNR_TIMER_1_28_MS 14
#define ACK_TIMEOUT_537_MS 17
#define ACK_TIMEOUT_2_S 19

const enum ibv_qp_type all_types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

struct options default_options(enum ibv_qp_type type)
{
	return (struct options){
		.type = type,
		.first_psn = 0x123456,
		.ack_timeout = slowness > 1 ? ACK_TIMEOUT_2_S : ACK_TIMEOUT_537_MS,
		.retry_count = 7,
		.rnr_retry = RNR_RETRY_FOR_EVER,
		.qp_access = REMOTE_ACCESS,
		.receive_cq_depth = 2 * QUEUE_DEPTH,
	};
}

static void create_buffer(struct endpoint *end)
{
	uint8_t *guarded = aligned_alloc(GUARD_SIZE, BUFFER_SIZE + 2 * GUARD_SIZE);
	uint64_t word = random();

	end->expected = malloc(BUFFER_SIZE);
	CHECK(guarded && end->expected);
	end->buffer = guarded + GUARD_SIZE;
	memset(guarded, GUARD_BYTE, GUARD_SIZE);
	memset(end->buffer + BUFFER_SIZE, GUARD_BYTE, GUARD_SIZE);
	/* A call of random() for each word would be slow under emulation. */
	for (size_t offset = 0; offset < BUFFER_SIZE; offset += sizeof(word)) {
		word = word * 6364136223846793005 + 1442695040888963407;
		memcpy(end->buffer + offset, &word, sizeof(word));
	}
	accept_memory(end, 0, BUFFER_SIZE);
	end->mr = register_buffer(end, end->pd, FULL_ACCESS);
}

static void create_qp(struct endpoint *end)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->send_cq,
		.recv_cq = end->receive_cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGES, MAX_SGES, MAX_INLINE },
		.qp_type = end->options.type,
		.sq_sig_all = end->options.signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
		.send_ops_flags = end->options.send_ops,
	};

	if (attr.send_ops_flags)
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	CHECK(end->qp = ibv_create_qp_ex(end->context, &attr));
}

static void create_endpoint(struct endpoint *end, struct port port, struct options options,
			    struct endpoint *peer)
{
	struct ibv_port_attr port_attr;

	*end = (struct endpoint){ .options = options, .port = port, .peer = peer };
	CHECK(end->context = ibv_open_device(port.device));
	CHECK_EQ(ibv_query_port(end->context, PORT, &port_attr), 0);
	end->mtu = port_attr.active_mtu;
	CHECK_EQ(ibv_query_gid(end->context, PORT, port.gid_index, &end->gid), 0);
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->channel = ibv_create_comp_channel(end->context));
	CHECK(end->send_cq = ibv_create_cq(end->context, 2 * QUEUE_DEPTH, end, end->channel, 0));
	CHECK(end->receive_cq =
		      ibv_create_cq(end->context, options.receive_cq_depth, end, end->channel, 0));
	create_buffer(end);
	create_qp(end);
}

static void destroy_endpoint(struct endpoint *end)
{
	CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	if (end->ah)
		CHECK_EQ(ibv_destroy_ah(end->ah), 0);
	CHECK_EQ(ibv_dereg_mr(end->mr), 0);
	CHECK_EQ(ibv_destroy_cq(end->send_cq), 0);
	CHECK_EQ(ibv_destroy_cq(end->receive_cq), 0);
	CHECK_EQ(ibv_destroy_comp_channel(end->channel), 0);
	/* This frees the PD, with any other MR that the case made. */
	CHECK_EQ(ibv_close_device(end->context), 0);
	free(end->buffer - GUARD_SIZE);
	free(end->expected);
}

struct pair *create_pair(struct options options)
{
	struct pair *pair = malloc(sizeof(*pair));

	CHECK(pair);
	create_endpoint(&pair->requester, requester_port, options, &pair->responder);
	create_endpoint(&pair->responder, responder_port, options, &pair->requester);
	return pair;
}

struct pair *connect_pair(struct options options)
{
	struct pair *pair = create_pair(options);

	bring_up(&pair->requester);
	bring_up(&pair->responder);
	return pair;
}

void destroy_pair(struct pair *pair)
{
	check_memory(&pair->requester);
	check_memory(&pair->responder);
	destroy_endpoint(&pair->requester);
	destroy_endpoint(&pair->responder);
	free(pair);
}

int move_to_init(struct endpoint *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = end->options.qp_access,
	};
	int mask = end->options.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | mask);
}

int move_to_rtr(struct endpoint *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = end->mtu,
		.dest_qp_num = end->peer->qp->qp_num,
		.rq_psn = end->peer->options.first_psn,
		.max_dest_rd_atomic = MAX_READS,
		.min_rnr_timer = RNR_TIMER_1_28_MS,
		.ah_attr = {
			.is_global = true,
			.port_num = PORT,
			.grh = { .dgid = end->peer->gid, .sgid_index = end->port.gid_index, .hop_limit = 64 },
		},
	};
	int mask = IBV_QP_STATE;

	if (end->options.type != IBV_QPT_UD)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	else if (!end->ah)
		CHECK(end->ah = ibv_create_ah(end->pd, &attr.ah_attr));
	if (end->options.type == IBV_QPT_RC)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	return ibv_modify_qp(end->qp, &attr, mask);
}

int move_to_rts(struct endpoint *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = end->options.first_psn,
		.timeout = end->options.ack_timeout,
		.retry_cnt = end->options.retry_count,
		.rnr_retry = end->options.rnr_retry,
		.max_rd_atomic = MAX_READS,
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (end->options.type == IBV_QPT_RC)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	return ibv_modify_qp(end->qp, &attr, mask);
}

int move_to(struct endpoint *end, enum ibv_qp_state state)
{
	return ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

void bring_up(struct endpoint *end)
{
	CHECK_EQ(move_to_init(end), 0);
	CHECK_EQ(move_to_rtr(end), 0);
	CHECK_EQ(move_to_rts(end), 0);
}

enum ibv_qp_state state_of(struct endpoint *end)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init_attr), 0);
	return attr.qp_state;
}

uint32_t mtu_bytes(const struct endpoint *end)
{
	return 128 << end->mtu;
}

struct ibv_mr *register_buffer(struct endpoint *end, struct ibv_pd *pd, unsigned int access)
{
	struct ibv_mr *mr;

	CHECK(pd);
	CHECK(mr = ibv_reg_mr(pd, end->buffer, BUFFER_SIZE, access));
	return mr;
}

void check_memory(const struct endpoint *end)
{
	const char *role = end < end->peer ? "requester" : "responder";
	int offset = 0;

	for (int i = 0; i < GUARD_SIZE; i++)
		if (end->buffer[-1 - i] != GUARD_BYTE || end->buffer[BUFFER_SIZE + i] != GUARD_BYTE)
			FAIL("memory outside the %s's MR has changed", role);
	if (!memcmp(end->buffer, end->expected, BUFFER_SIZE))
		return;
	while (end->buffer[offset] == end->expected[offset])
		offset++;
	FAIL("byte %d of the %s is %#x, not %#x", offset, role, end->buffer[offset],
	     end->expected[offset]);
}

void accept_memory(struct endpoint *end, size_t offset, size_t length)
{
	memcpy(end->expected + offset, end->buffer + offset, length);
}
