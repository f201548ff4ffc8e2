// SPDX-License-Identifier: GPL-2.0
/*
 * One link for test_peer.py, which makes its own frames: peer LOCAL REMOTE HELLO
 *
 * Prints "established HEX" or "rejected HEX", and then obeys lines of input:
 *   send HEX         sends a frame, and prints the completion's status
 *   write KEY ADDR   writes eight bytes there, and prints the status
 *   receive          prints the status and the next frame
 */
#include <err.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RECEIVES = 40, FRAME = 40000 };

static unsigned char buffers[RECEIVES + 1][FRAME];
static unsigned char *const outgoing = buffers[RECEIVES];

#define must(call) do { if (call) err(1, #call); } while (0)

static size_t parse_hex(const char *text)
{
	size_t len = 0;

	for (char pair[3] = ""; len < FRAME && text[0] && text[1]; text += 2)
		outgoing[len++] = strtoul(memcpy(pair, text, 2), NULL, 16);
	return len;
}

static void report(const char *word, const unsigned char *bytes, size_t len)
{
	printf("%s ", word);
	while (len--)
		printf("%02x", *bytes++);
	putchar('\n');
	fflush(stdout);
}

static struct rdma_cm_id *open_link(const char *local, const char *remote)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP, .ai_flags = RAI_PASSIVE };
	struct ibv_qp_init_attr qp = { .cap = { 4, RECEIVES, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_addrinfo *from, *to;
	struct rdma_cm_id *id;

	must(rdma_getaddrinfo(local, "0", &hints, &from));
	from->ai_flags = 0;
	must(rdma_getaddrinfo(remote, "791", from, &to));
	must(rdma_create_ep(&id, to, NULL, &qp));
	return id;
}

static struct ibv_wc complete(struct rdma_cm_id *id, struct ibv_cq *cq)
{
	struct pollfd events = { id->channel->fd, POLLIN };
	struct ibv_wc wc;

	/* The only event still to come is the other end's disconnect. */
	while (!ibv_poll_cq(cq, 1, &wc)) {
		if (events.revents)
			return (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR };
		poll(&events, 1, 5);
	}
	return wc;
}

int main(int argc, char **argv)
{
	struct rdma_conn_param hello = { .private_data = outgoing, .retry_count = 7 };
	unsigned long key, address;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	char *line = NULL;
	size_t size = 0;
	int rejected;

	if (argc != 4)
		errx(2, "usage: peer LOCAL REMOTE HELLO");
	id = open_link(argv[1], argv[2]);
	must(!(mr = rdma_reg_msgs(id, buffers, sizeof(buffers))));
	for (int i = 0; i < RECEIVES; i++)
		must(rdma_post_recv(id, buffers[i], buffers[i], FRAME, mr));
	hello.private_data_len = parse_hex(argv[3]);
	rejected = rdma_connect(id, &hello);
	must(!id->event);
	report(rejected ? "rejected" : "established", id->event->param.conn.private_data,
	       id->event->param.conn.private_data_len);

	while (!rejected && getline(&line, &size, stdin) > 0) {
		struct ibv_wc wc;

		if (!strcmp(line, "receive\n")) {
			wc = complete(id, id->recv_cq);
			report(wc.status ? "failed" : "ok", (void *)wc.wr_id, wc.status ? 0 : wc.byte_len);
			if (!wc.status)
				must(rdma_post_recv(id, (void *)wc.wr_id, (void *)wc.wr_id, FRAME, mr));
			continue;
		}
		if (sscanf(line, "write %lu %lu", &key, &address) == 2)
			must(rdma_post_write(id, NULL, outgoing, 8, mr, 0, address, key));
		else
			must(rdma_post_send(id, NULL, outgoing, parse_hex(line + strlen("send ")), mr, 0));
		wc = complete(id, id->send_cq);
		report(wc.status ? "failed" : "ok", NULL, 0);
	}
	return 0;
}
