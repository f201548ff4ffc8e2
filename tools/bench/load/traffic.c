// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "load.h"

#define BATCH 32
#define PATIENCE_MS 20000

/* A message is done once it has completed at every end that sees it. */
struct progress {
	long completed, received, done;
};

static bool takes_receive(void)
{
	return options.opcode == IBV_WR_SEND || options.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void post_receive(int qp)
{
	struct ibv_recv_wr *bad, wr = { .sg_list = server.sges, .num_sge = options.sges, .wr_id = qp };

	if (server.srq)
		CALL(ibv_post_srq_recv(server.srq, &wr, &bad));
	else
		CALL(ibv_post_recv(server.qps[qp], &wr, &bad));
}

void post_first_receives(void)
{
	for (int qp = 0; takes_receive() && qp < options.qps; qp++)
		for (int i = 0; i < options.depth; i++)
			post_receive(qp);
}

static void post(int qp)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = qp,
		.sg_list = client.sges,
		.num_sge = options.sges,
		.opcode = options.opcode,
	};

	if (options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = client.ah;
		wr.wr.ud.remote_qpn = server.qps[qp]->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic.remote_addr = (uintptr_t)server.mr->addr;
		wr.wr.atomic.rkey = server.mr->rkey;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)server.mr->addr;
		wr.wr.rdma.rkey = server.mr->rkey;
	}
	if (options.cold)
		NEED(!madvise(server.mr->addr, server.mr->length, MADV_DONTNEED));
	CALL(ibv_post_send(client.qps[qp], &wr, &bad));
}

static int poll_both(struct ibv_wc *completions)
{
	int sends = ibv_poll_cq(client.cq, BATCH, completions), receives;

	NEED(sends >= 0);
	NEED((receives = ibv_poll_cq(server.cq, BATCH, completions + sends)) >= 0);
	return sends + receives;
}

/* It sleeps: on one CPU, polling would be counted along with the work that it waits for. */
static int await_completions(struct ibv_wc *completions)
{
	struct end *ends[] = { &client, &server };
	struct pollfd channels[] = { { client.channel->fd, POLLIN }, { server.channel->fd, POLLIN } };
	struct ibv_cq *cq;
	void *context;
	int count;

	while (!(count = poll_both(completions))) {
		CALL(ibv_req_notify_cq(client.cq, 0));
		if (takes_receive())
			CALL(ibv_req_notify_cq(server.cq, 0));
		if ((count = poll_both(completions)))
			break;
		if (poll(channels, 2, PATIENCE_MS) <= 0)
			errx(1, "a message never completed");
		for (int i = 0; i < 2; i++) {
			if (!channels[i].revents)
				continue;
			NEED(!ibv_get_cq_event(ends[i]->channel, &cq, &context));
			ibv_ack_cq_events(cq, 1);
		}
	}
	return count;
}

/* Says whether the completion is the last of its message. */
static bool finishes_message(const struct ibv_wc *completion, struct progress *progress)
{
	if (completion->status)
		errx(1, "a request failed: %s", ibv_wc_status_str(completion->status));
	if (completion->opcode & IBV_WC_RECV) {
		post_receive(completion->wr_id);
		progress->received++;
	} else {
		progress->completed++;
	}
	if (progress->completed == progress->done ||
	    (takes_receive() && progress->received == progress->done))
		return false;
	progress->done++;
	return true;
}

struct result run_traffic(int qps, double seconds)
{
	struct progress *progress = calloc(qps, sizeof(*progress));
	long posted = 0, done = 0, most = 0, least;
	struct ibv_wc completions[2 * BATCH];
	double start = now(), elapsed;

	NEED(progress);
	while (posted < options.depth)
		post(posted++ % qps);
	while (done < posted) {
		int count = await_completions(completions);
		bool has_time = now() - start < seconds * 1e9;

		for (struct ibv_wc *next = completions; next < completions + count; next++) {
			if (!finishes_message(next, &progress[next->wr_id]))
				continue;
			done++;
			/* This walks through many QPs, and keeps each of a few busy at its own pace. */
			if (has_time || posted < qps) {
				post((next->wr_id + options.depth) % qps);
				posted++;
			}
		}
	}
	elapsed = now() - start;
	least = done;
	for (int qp = 0; qp < qps; qp++) {
		most = MAX(most, progress[qp].done);
		least = MIN(least, progress[qp].done);
	}
	free(progress);
	return (struct result){ elapsed / done, (double)most / MAX(least, 1) };
}
