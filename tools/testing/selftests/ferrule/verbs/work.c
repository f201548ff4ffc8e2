// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

#define PATIENCE_SECONDS (5 * slowness)
#define POLL_MICROSECONDS 100

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

void settle(void)
{
	usleep(20000 * slowness);
}

bool is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool has_immediate(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool takes_receive(enum ibv_wr_opcode opcode)
{
	return is_send(opcode) || has_immediate(opcode);
}

bool supports(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	if (type == IBV_QPT_UD)
		return is_send(opcode);
	return type == IBV_QPT_RC || (opcode != IBV_WR_RDMA_READ && !is_atomic(opcode));
}

uint32_t header_size(const struct endpoint *end)
{
	return end->options.type == IBV_QPT_UD ? GRH_SIZE : 0;
}

struct ibv_sge sge_at(const struct endpoint *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

struct request request_at(const struct endpoint *end, uint64_t id, enum ibv_wr_opcode opcode,
			  size_t offset, uint32_t length)
{
	struct request request = {
		.wr = { .wr_id = id, .opcode = opcode, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED },
		.sges = { sge_at(end, offset, length) },
	};

	if (has_immediate(opcode))
		request.wr.imm_data = IMMEDIATE;
	if (end->options.type == IBV_QPT_UD) {
		request.wr.wr.ud.ah = end->ah;
		request.wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		request.wr.wr.ud.remote_qkey = QKEY;
	} else {
		aim_request(&request, (uintptr_t)end->peer->buffer + offset, end->peer->mr->rkey);
	}
	return request;
}

void aim_request(struct request *request, uint64_t address, uint32_t rkey)
{
	if (is_atomic(request->wr.opcode)) {
		request->wr.wr.atomic.remote_addr = address;
		request->wr.wr.atomic.rkey = rkey;
	} else {
		request->wr.wr.rdma.remote_addr = address;
		request->wr.wr.rdma.rkey = rkey;
	}
}

void post_list(struct endpoint *end, struct request *requests, int count)
{
	struct ibv_send_wr *refused;

	for (int i = 0; i < count; i++) {
		requests[i].wr.sg_list = requests[i].sges;
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
	}
	CHECK_EQ(ibv_post_send(end->qp, &requests->wr, &refused), 0);
}

void post(struct endpoint *end, struct request request)
{
	post_list(end, &request, 1);
}

void post_receive_list(struct endpoint *end, uint64_t id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count }, *refused;

	CHECK_EQ(ibv_post_recv(end->qp, &wr, &refused), 0);
}

void post_receive(struct endpoint *end, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(end, offset - header_size(end), header_size(end) + length);

	post_receive_list(end, id, &sge, 1);
}

void expect_copy(struct endpoint *to, size_t offset, uint32_t length)
{
	accept_memory(to, offset - header_size(to), header_size(to));
	memcpy(to->expected + offset, to->peer->expected + offset, length);
}

void exchange(struct endpoint *end)
{
	const uint32_t length = 500, id = 1000;
	size_t offset = GRH_SIZE + random() % (BUFFER_SIZE - GRH_SIZE - length);

	post_receive(end->peer, id, offset, length);
	post(end, request_at(end, id, IBV_WR_SEND, offset, length));
	expect_success(end->send_cq, id);
	expect_success(end->peer->receive_cq, id);
	expect_copy(end->peer, offset, length);
	check_memory(end->peer);
}

struct ibv_wc expect_completion_at(const char *file, int line, struct ibv_cq *cq, uint64_t id,
				   enum ibv_wc_status status)
{
	const struct endpoint *end = cq->cq_context;
	double deadline = now() + PATIENCE_SECONDS;
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc))) {
		if (now() > deadline)
			fail_at(file, line, "request %lu never completed", id);
		usleep(POLL_MICROSECONDS);
	}
	CHECK_EQ(polled, 1);
	if (wc.wr_id != id || wc.status != status)
		fail_at(file, line, "got request %lu with '%s', not request %lu with '%s'", wc.wr_id,
			ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	CHECK_EQ(wc.qp_num, end->qp->qp_num);
	return wc;
}

void expect_empty_at(const char *file, int line, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(cq, 1, &wc))
		fail_at(file, line, "request %lu completed with '%s', and should not have", wc.wr_id,
			ibv_wc_status_str(wc.status));
}

bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, 0) == 1;
}

void await_readable(int fd, const char *what)
{
	if (poll(&(struct pollfd){ fd, POLLIN }, 1, PATIENCE_SECONDS * 1000) != 1)
		FAIL("no event came: %s", what);
}

struct ibv_async_event expect_event(struct endpoint *end, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		await_readable(end->context->async_fd, ibv_event_type_str(type));
		CHECK_EQ(ibv_get_async_event(end->context, &event), 0);
		ibv_ack_async_event(&event);
	} while (event.event_type != type);
	return event;
}

void await_state(struct endpoint *end, enum ibv_qp_state state)
{
	double deadline = now() + PATIENCE_SECONDS;

	while (state_of(end) != state && now() < deadline)
		usleep(POLL_MICROSECONDS);
	CHECK_EQ(state_of(end), state);
}
