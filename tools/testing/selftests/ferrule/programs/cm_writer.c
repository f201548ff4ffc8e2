// SPDX-License-Identifier: GPL-2.0
/*
 * Writes over an rdma_cm connection until that breaks, then disconnects and destroys its ID.
 * It succeeds only if writes went through first, and a completion then reported the break.
 * With --listen, it accepts such connections.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <string.h>

#define SERVICE "7471"
#define DEPTH 4

static char buffer[32768];

static struct {
	uint64_t address;
	uint32_t key;
} target;

static struct rdma_cm_id *create_id(const char *host, int flags)
{
	struct rdma_addrinfo *address, hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { DEPTH, 1, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(host, SERVICE, &hints, &address) || rdma_create_ep(&id, address, NULL, &attr))
		err(1, "cannot make an endpoint");
	return id;
}

static void serve(struct rdma_cm_id *listener)
{
	struct rdma_conn_param param = { .private_data = &target, .private_data_len = sizeof(target) };
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	if (rdma_listen(listener, 1))
		err(1, "cannot listen");
	while (!rdma_get_request(listener, &id) && (mr = rdma_reg_write(id, buffer, sizeof(buffer)))) {
		target.address = (uintptr_t)buffer;
		target.key = mr->rkey;
		if (rdma_accept(id, &param))
			break;
	}
	err(1, "cannot accept");
}

static void write_until_broken(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = rdma_reg_msgs(id, buffer, sizeof(buffer));
	unsigned long written = 0;
	struct ibv_wc wc = {};
	int outstanding = 0;

	if (!mr || rdma_connect(id, NULL))
		err(1, "cannot connect");
	memcpy(&target, id->event->param.conn.private_data, sizeof(target));
	/* Without a channel of ours, disconnecting would wait for an answer that cannot come. */
	if (rdma_migrate_id(id, rdma_create_event_channel()))
		err(1, "cannot migrate the ID");
	while (wc.status == IBV_WC_SUCCESS) {
		if (outstanding < DEPTH) {
			/* A doorbell fails once the device has gone. The flushes tell us that. */
			rdma_post_write(id, NULL, buffer, sizeof(buffer), mr, 0, target.address, target.key);
			outstanding++;
		} else if (ibv_poll_cq(id->send_cq, 1, &wc) == 1) {
			outstanding--;
			written += wc.status == IBV_WC_SUCCESS;
		}
	}
	if (!written || (wc.status != IBV_WC_WR_FLUSH_ERR && wc.status != IBV_WC_RETRY_EXC_ERR))
		errx(1, "%s, after %lu writes", ibv_wc_status_str(wc.status), written);
	/* It fails if the device has gone, but the kernel must survive the attempt. */
	rdma_disconnect(id);
	rdma_dereg_mr(mr);
	rdma_destroy_ep(id);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "--listen"))
		serve(create_id(argv[2], RAI_PASSIVE));
	if (argc != 2)
		errx(2, "usage: cm_writer [--listen] ADDRESS");
	write_until_broken(create_id(argv[1], 0));
	return 0;
}
