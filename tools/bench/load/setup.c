// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "load.h"

#define PORT 1
#define MAX_READS 16
#define ACK_TIMEOUT_67_MS 14
#define RNR_TIMER_640_US 12
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

void open_end(struct end *end, const char *name)
{
	struct ibv_srq_init_attr srq = { .attr = { options.depth, options.sges } };
	struct ibv_device **device = ibv_get_device_list(NULL);

	NEED(device);
	while (*device && strcmp(ibv_get_device_name(*device), name))
		device++;
	if (!*device)
		errx(1, "no device %s", name);
	NEED(end->context = ibv_open_device(*device));
	NEED(!ibv_query_gid(end->context, PORT, options.gid_index, &end->gid));
	NEED(end->pd = ibv_alloc_pd(end->context));
	NEED(end->channel = ibv_create_comp_channel(end->context));
	NEED(end->cq = ibv_create_cq(end->context, 2 * options.depth, NULL, end->channel, 0));
	NEED(end->qps = calloc(options.qps, sizeof(*end->qps)));
	if (options.srq)
		NEED(end->srq = ibv_create_srq(end->pd, &srq));
}

double register_buffer(struct end *end, size_t length)
{
	void *buffer = mmap(NULL, length, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS;
	double start = now();

	NEED(buffer != MAP_FAILED);
	if (options.on_demand)
		access |= IBV_ACCESS_ON_DEMAND;
	NEED(end->mr = ibv_reg_mr(end->pd, buffer, length, access));
	return now() - start;
}

/* Last piece first, so that no two can be merged. */
void lay_out_sges(struct end *end, long length)
{
	for (int i = 0; i < options.sges; i++) {
		long piece = length / (options.sges - i);

		length -= piece;
		end->sges[i] = (struct ibv_sge){ (uintptr_t)end->mr->addr + length, piece,
						 end->mr->lkey };
	}
}

static struct ibv_qp *create_qp(struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = { options.depth, options.depth, options.sges, options.sges },
		.qp_type = options.type,
		.sq_sig_all = true,
	};
	struct ibv_qp *qp;

	NEED(qp = ibv_create_qp(end->pd, &attr));
	return qp;
}

static void connect_qp(struct end *end, const struct end *peer, int index)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.path_mtu = IBV_MTU_256 + __builtin_ctz(options.mtu / 256),
		.dest_qp_num = peer->qps[index]->qp_num,
		.max_rd_atomic = MAX_READS,
		.max_dest_rd_atomic = MAX_READS,
		.min_rnr_timer = RNR_TIMER_640_US,
		.timeout = ACK_TIMEOUT_67_MS,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = {
			.is_global = true,
			.port_num = PORT,
			.grh = { .dgid = peer->gid, .sgid_index = options.gid_index, .hop_limit = 64 },
		},
	};
	int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	if (options.type == IBV_QPT_UD) {
		masks[IBV_QPS_INIT] |= IBV_QP_QKEY;
		if (!end->ah)
			NEED(end->ah = ibv_create_ah(end->pd, &attr.ah_attr));
	} else {
		masks[IBV_QPS_INIT] |= IBV_QP_ACCESS_FLAGS;
		masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (options.type == IBV_QPT_RC) {
		masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_MAX_QP_RD_ATOMIC;
	}
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CALL(ibv_modify_qp(end->qps[index], &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

void connect_qps(void)
{
	for (int i = 0; i < options.qps; i++) {
		client.qps[i] = create_qp(&client);
		server.qps[i] = create_qp(&server);
		connect_qp(&client, &server, i);
		connect_qp(&server, &client, i);
	}
}
