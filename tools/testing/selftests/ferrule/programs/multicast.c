// SPDX-License-Identifier: GPL-2.0
/* Sends numbered messages to an IPv6 group by plain verbs, or joins it and checks them all. */
#include <arpa/inet.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGES 20
#define MULTICAST_QPN 0xffffff
#define QKEY 0x1234

static struct message {
	struct ibv_grh header;
	char data[1001];
} __attribute__((packed)) messages[MESSAGES];

static struct ibv_qp *qp;
static struct ibv_mr *mr;

static void open_qp(const char *name)
{
	struct ibv_qp_init_attr init = { .cap = { MESSAGES, MESSAGES, 1, 1 }, .qp_type = IBV_QPT_UD, .sq_sig_all = 1 };
	struct ibv_device **device = ibv_get_device_list(NULL);
	const int masks[] = { [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, [IBV_QPS_RTS] = IBV_QP_SQ_PSN };
	struct ibv_qp_attr attr = { .port_num = 1, .qkey = QKEY };
	struct ibv_context *context;
	struct ibv_pd *pd;

	while (device && *device && strcmp(ibv_get_device_name(*device), name))
		device++;
	if (!device || !*device || !(context = ibv_open_device(*device)) || !(pd = ibv_alloc_pd(context)) ||
	    !(mr = ibv_reg_mr(pd, messages, sizeof(messages), IBV_ACCESS_LOCAL_WRITE)) ||
	    !(init.send_cq = init.recv_cq = ibv_create_cq(context, MESSAGES, NULL, NULL, 0)) ||
	    !(qp = ibv_create_qp(pd, &init)))
		err(1, "cannot make a QP on %s", name);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]))
			errx(1, "cannot reach state %d", attr.qp_state);
}

static struct ibv_wc await_success(void)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		;
	if (wc.status)
		errx(1, "%s", ibv_wc_status_str(wc.status));
	return wc;
}

static void send_all(union ibv_gid group, int gid_index)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh = { group, .sgid_index = gid_index, .hop_limit = 1 } };
	struct ibv_sge sge = { (uintptr_t)messages->data, sizeof(messages->data), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND,
		.wr.ud = { ibv_create_ah(qp->pd, &path), MULTICAST_QPN, QKEY },
	};

	for (int number = 1; number <= MESSAGES; number++) {
		memset(messages->data, number, sizeof(messages->data));
		if (!wr.wr.ud.ah || ibv_post_send(qp, &wr, &bad))
			errx(1, "cannot send");
		await_success();
	}
}

static void receive_all(union ibv_gid group)
{
	char wanted[sizeof(messages->data)];

	for (int i = 0; i < MESSAGES; i++) {
		struct ibv_sge sge = { (uintptr_t)&messages[i], sizeof(*messages), mr->lkey };
		struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

		if (ibv_post_recv(qp, &wr, &bad))
			errx(1, "cannot post a receive");
	}
	if (ibv_attach_mcast(qp, &group, 0))
		errx(1, "cannot join");
	for (int i = 0; i < MESSAGES; i++) {
		memset(wanted, i + 1, sizeof(wanted));
		if (await_success().byte_len != sizeof(*messages) || memcmp(messages[i].data, wanted, sizeof(wanted)) ||
		    memcmp(&messages[i].header.dgid, &group, sizeof(group)))
			errx(1, "message %d is wrong", i + 1);
	}
}

int main(int argc, char **argv)
{
	union ibv_gid group;

	if (argc < 3 || argc > 4 || inet_pton(AF_INET6, argv[2], &group) != 1)
		errx(2, "usage: multicast DEVICE GROUP [GID_INDEX_TO_SEND_FROM]");
	open_qp(argv[1]);
	if (argc == 4)
		send_all(group, atoi(argv[3]));
	else
		receive_all(group);
	return 0;
}
