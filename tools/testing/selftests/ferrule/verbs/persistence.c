// SPDX-License-Identifier: GPL-2.0
/* A flush to persistence works on persistent memory, and is refused on any other. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

/* More than the device writes back in one go. */
#define SIZE (16 << 20)
#define LENGTH 10000
#define ACCESS (FULL_ACCESS | IBV_ACCESS_FLUSH_PERSISTENT)

static struct pair *connect_for_flushes(void)
{
	struct options options = default_options(IBV_QPT_RC);

	options.qp_access |= IBV_ACCESS_FLUSH_PERSISTENT;
	options.send_ops = IBV_QP_EX_WITH_FLUSH;
	return connect_pair(options);
}

static void flush(struct endpoint *end, struct ibv_mr *mr, enum ibv_selectivity_level level,
		  enum ibv_wc_status status)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	ibv_wr_start(qp);
	qp->wr_id = 2;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_flush(qp, mr->rkey, (uintptr_t)mr->addr, LENGTH, IBV_FLUSH_PERSISTENT, level);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	expect_completion(end->send_cq, 2, status);
}

static void on_persistent_memory(const struct params *params)
{
	struct pair *pair = connect_for_flushes();
	struct endpoint *end = &pair->requester;
	struct request request = request_at(end, 1, IBV_WR_RDMA_WRITE, 0, LENGTH);
	int device = open(getenv("PERSISTENT_MEMORY"), O_RDWR);
	void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
	struct ibv_mr *mr;

	CHECK(memory != MAP_FAILED);
	memset(memory, 0, LENGTH);
	CHECK(mr = ibv_reg_mr(end->peer->pd, memory, SIZE, ACCESS | params->flags));
	aim_request(&request, (uintptr_t)memory, mr->rkey);
	post(end, request);
	expect_success(end->send_cq, 1);
	flush(end, mr, IBV_FLUSH_RANGE, IBV_WC_SUCCESS);
	flush(end, mr, IBV_FLUSH_MR, IBV_WC_SUCCESS);
	CHECK(!memcmp(memory, end->buffer, LENGTH));
	exchange(end);
	destroy_pair(pair);
}

static void on_ordinary_memory(const struct params *params)
{
	struct endpoint *end = &connect_for_flushes()->requester, *peer = end->peer;

	CHECK(!ibv_reg_mr(peer->pd, peer->buffer, BUFFER_SIZE, ACCESS) && errno == EINVAL);
	flush(end, register_buffer(peer, peer->pd, ACCESS | IBV_ACCESS_ON_DEMAND), IBV_FLUSH_RANGE,
	      IBV_WC_REM_ACCESS_ERR);
}

void add_persistence_cases(void)
{
	add_case(on_persistent_memory, (struct params){}, "pinned");
	add_case(on_persistent_memory, (struct params){ .flags = IBV_ACCESS_ON_DEMAND }, "on demand");
	add_case(on_ordinary_memory, (struct params){}, "ordinary memory is refused");
}
