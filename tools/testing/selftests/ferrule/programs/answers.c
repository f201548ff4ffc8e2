// SPDX-License-Identifier: GPL-2.0
/*
 * Sends questions, with one CQ for both queues. It succeeds if each send completes before its
 * answer arrives, as on hardware. With --listen, it answers each question at once.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <string.h>

#define SERVICE "7472"
#define ROUNDS 300
#define DEPTH 8

static char buffer[64];
static struct rdma_cm_id *id;
static struct ibv_cq *cq;
static struct ibv_mr *mr;

static void post_receive(void)
{
	if (rdma_post_recv(id, NULL, buffer, sizeof(buffer), mr))
		err(1, "cannot post a receive");
}

static void post_send(void)
{
	if (rdma_post_send(id, NULL, buffer, sizeof(buffer), mr, IBV_SEND_SIGNALED))
		err(1, "cannot post a send");
}

static enum ibv_wc_opcode next_completion(void)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		;
	if (wc.status)
		errx(1, "%s", ibv_wc_status_str(wc.status));
	return wc.opcode;
}

static void establish(const char *host, bool listens)
{
	struct rdma_addrinfo *address, hints = { .ai_flags = listens ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { DEPTH, DEPTH, 1, 1 }, .qp_type = IBV_QPT_RC };

	if (rdma_getaddrinfo(host, SERVICE, &hints, &address) || rdma_create_ep(&id, address, NULL, NULL) ||
	    (listens && (rdma_listen(id, 1) || rdma_get_request(id, &id))))
		err(1, "cannot make an endpoint");
	attr.send_cq = attr.recv_cq = cq = ibv_create_cq(id->verbs, 2 * DEPTH, NULL, NULL, 0);
	if (!cq || rdma_create_qp(id, NULL, &attr) || !(mr = rdma_reg_msgs(id, buffer, sizeof(buffer))))
		err(1, "cannot make a QP");
	post_receive();
	if (listens ? rdma_accept(id, NULL) : rdma_connect(id, NULL))
		err(1, "cannot connect");
}

int main(int argc, char **argv)
{
	bool listens = argc == 3 && !strcmp(argv[1], "--listen");

	if (argc != 2 + listens)
		errx(2, "usage: answers [--listen] ADDRESS");
	establish(argv[argc - 1], listens);
	while (listens) {
		if (next_completion() == IBV_WC_RECV) {
			post_receive();
			post_send();
		}
	}
	for (int round = 0; round < ROUNDS; round++) {
		post_send();
		if (next_completion() != IBV_WC_SEND || next_completion() != IBV_WC_RECV)
			errx(1, "answer %d came before its question had completed", round);
		post_receive();
	}
	return 0;
}
