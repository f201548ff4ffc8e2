/* SPDX-License-Identifier: GPL-2.0 */
/* A QP with everything it needs, and connected pairs of them. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include "cases.h"

#define BUFFER_SIZE (256 * 1024)
#define QUEUE_DEPTH 32
#define MAX_SGES 16
#define MAX_INLINE 128
#define MAX_READS 8
#define GRH_SIZE 40
#define QKEY 0x11223344
#define RNR_RETRY_FOR_EVER 7

#define REMOTE_ACCESS \
	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

struct options {
	enum ibv_qp_type type;
	uint32_t first_psn;
	uint8_t ack_timeout;
	uint8_t retry_count;
	uint8_t rnr_retry;
	unsigned int qp_access;
	int receive_cq_depth;
	bool signal_all;
	/* Non-zero makes the QP with the extended API. */
	uint64_t send_ops;
};

struct endpoint {
	struct options options;
	struct port port;
	union ibv_gid gid;
	enum ibv_mtu mtu;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	/* Random at first, with an unregistered guard page on each side. */
	uint8_t *buffer;
	/* What the buffer should hold. A case updates it along with each transfer. */
	uint8_t *expected;
	struct endpoint *peer;
};

struct pair {
	struct endpoint requester, responder;
};

extern const enum ibv_qp_type all_types[3];

struct options default_options(enum ibv_qp_type type);

/* Both QPs are left in RESET. */
struct pair *create_pair(struct options options);
/* Both QPs are left in RTS. */
struct pair *connect_pair(struct options options);
/* Checks the memory of both ends first. */
void destroy_pair(struct pair *pair);

/* Each returns what ibv_modify_qp() does. */
int move_to_init(struct endpoint *end);
int move_to_rtr(struct endpoint *end);
int move_to_rts(struct endpoint *end);
int move_to(struct endpoint *end, enum ibv_qp_state state);
/* From RESET to RTS. */
void bring_up(struct endpoint *end);

enum ibv_qp_state state_of(struct endpoint *end);
uint32_t mtu_bytes(const struct endpoint *end);
struct ibv_mr *register_buffer(struct endpoint *end, struct ibv_pd *pd, unsigned int access);

/* Fails unless the buffer is as expected and its guard pages are untouched. */
void check_memory(const struct endpoint *end);
/* Takes what a range now holds as right, where the specification leaves it undefined. */
void accept_memory(struct endpoint *end, size_t offset, size_t length);

#endif
