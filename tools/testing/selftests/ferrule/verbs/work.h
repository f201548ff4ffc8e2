/* SPDX-License-Identifier: GPL-2.0 */
/* Posting work requests, and waiting for their completions and events. */
#ifndef WORK_H
#define WORK_H

#include "endpoint.h"

#define IMMEDIATE 0x01020304

/* A send request, with room for its SGEs. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGES];
};

double now(void);
/* Waits long enough for something that should not happen to show. */
void settle(void);

bool is_send(enum ibv_wr_opcode opcode);
bool is_atomic(enum ibv_wr_opcode opcode);
bool has_immediate(enum ibv_wr_opcode opcode);
bool takes_receive(enum ibv_wr_opcode opcode);
bool supports(enum ibv_qp_type type, enum ibv_wr_opcode opcode);
/* The bytes that a receive holds before the payload. */
uint32_t header_size(const struct endpoint *end);

struct ibv_sge sge_at(const struct endpoint *end, size_t offset, uint32_t length);
/* A signalled request between the same range of the two ends' buffers. */
struct request request_at(const struct endpoint *end, uint64_t id, enum ibv_wr_opcode opcode,
			  size_t offset, uint32_t length);
void aim_request(struct request *request, uint64_t address, uint32_t rkey);

/* Posts several requests with one doorbell. */
void post_list(struct endpoint *end, struct request *requests, int count);
void post(struct endpoint *end, struct request request);
void post_receive_list(struct endpoint *end, uint64_t id, struct ibv_sge *sges, int count);
/* The payload lands at `offset`, and on UD its header just before. */
void post_receive(struct endpoint *end, uint64_t id, size_t offset, uint32_t length);
/* Records that a range of `to` should now be like that of its peer. */
void expect_copy(struct endpoint *to, size_t offset, uint32_t length);
/* Sends one message to the peer, and checks its completions and data. */
void exchange(struct endpoint *end);

#define expect_completion(...) expect_completion_at(__FILE__, __LINE__, __VA_ARGS__)
#define expect_success(cq, id) expect_completion(cq, id, IBV_WC_SUCCESS)
#define expect_flush(cq, id) expect_completion(cq, id, IBV_WC_WR_FLUSH_ERR)
#define expect_empty(cq) expect_empty_at(__FILE__, __LINE__, cq)

struct ibv_wc expect_completion_at(const char *file, int line, struct ibv_cq *cq, uint64_t id,
				   enum ibv_wc_status status);
void expect_empty_at(const char *file, int line, struct ibv_cq *cq);

bool is_readable(int fd);
void await_readable(int fd, const char *what);
/* Passes over events of other types. */
struct ibv_async_event expect_event(struct endpoint *end, enum ibv_event_type type);
void await_state(struct endpoint *end, enum ibv_qp_state state);

#endif
