/* SPDX-License-Identifier: GPL-2.0 */
/* Drives both ends of its QPs from one thread, for the work that perftest cannot do. */
#ifndef LOAD_H
#define LOAD_H

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define MAX_SGES 32
#define GRH_SIZE 40
#define QKEY 1

/* For a call that returns an error number, and for one that sets errno. */
#define CALL(call) ((errno = (call)) ? err(1, "%s", #call) : (void)0)
#define NEED(result) ((result) ? (void)0 : err(1, "%s", #result))

struct options {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	long size;
	int sges;
	/* The messages in flight, on all QPs together. */
	int depth;
	int qps;
	/* If not 0, so many of the QPs are also timed by themselves. */
	int few;
	int gid_index;
	int mtu;
	int srq, on_demand, cold, idle, registration;
	double seconds;
};

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	struct ibv_qp **qps;
	union ibv_gid gid;
	struct ibv_sge sges[MAX_SGES];
};

struct result {
	double nanoseconds_each;
	/* The messages of the busiest QP over those of the least busy. */
	double spread;
};

extern struct options options;
extern struct end client, server;

/* In nanoseconds. */
double now(void);

void open_end(struct end *end, const char *device);
/* Returns the nanoseconds that the verb itself takes. */
double register_buffer(struct end *end, size_t length);
void lay_out_sges(struct end *end, long length);
void connect_qps(void);

void post_first_receives(void);
/* Sends on the first `qps` QPs for `seconds`, and at least once on each. */
struct result run_traffic(int qps, double seconds);

#endif
