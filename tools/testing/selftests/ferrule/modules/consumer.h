/* SPDX-License-Identifier: GPL-2.0 */
/* A kernel consumer that misbehaves on purpose: what its groups of cases share. */
#ifndef CONSUMER_H
#define CONSUMER_H

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/delay.h>
#include <rdma/ib_verbs.h>

#define BUFFER_SIZE SZ_32K
#define QUEUE_DEPTH 512
#define LENGTH 64
#define GRH_SIZE 40
#define QKEY 0x11223344
#define SLOWNESS (IS_ENABLED(CONFIG_KASAN) ? 10 : 1)

#define for_each(item, array) \
	for (typeof(&(array)[0]) item = (array); item != (array) + ARRAY_SIZE(array); item++)

/* A QP with everything it needs. */
struct end {
	struct ib_pd *pd;
	struct ib_cq *send_cq, *receive_cq;
	struct ib_qp *qp;
	struct ib_ah *ah;
	struct end *peer;
	union ib_gid gid;
	int gid_index;
	u32 first_psn;
	u8 ack_timeout;
	u8 *buffer;
	/* Handlers that have started, and how long each keeps its CPU. */
	atomic_t callbacks;
	unsigned int handler_ms;
};

struct pair {
	struct end requester, responder;
};

/* A send request of any kind, with room for its SGEs. */
struct request {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
		struct ib_ud_wr ud;
		struct ib_reg_wr reg;
	};
	struct ib_sge sges[2];
};

/* main.c. After the first failure nothing waits any more, so a case can run on to its clean-up. */
extern struct ib_device *client, *server;
extern bool failed;

__printf(1, 2) void doing(const char *format, ...);
bool expect_at(const char *file, int line, const char *what, long seen, long wanted);

#define expect_eq(seen, wanted) expect_at(__FILE_NAME__, __LINE__, #seen, seen, wanted)
#define expect(condition) expect_at(__FILE_NAME__, __LINE__, #condition, !!(condition), true)
#define expect_created(object) expect_eq(PTR_ERR_OR_ZERO(object), 0)

#define await(condition) ({							\
	unsigned long deadline = jiffies + 10 * SLOWNESS * HZ;			\
	bool met;								\
										\
	while (!(met = (condition)) && !failed && time_before(jiffies, deadline)) \
		usleep_range(100, 200);						\
	expect_at(__FILE_NAME__, __LINE__, #condition, met, true);		\
})

/* pair.c. Those that return a pair return NULL after a failure. */
extern const enum ib_qp_type all_types[3];

const char *type_name(enum ib_qp_type type);
struct pair *create_pair(enum ib_qp_type type, struct ib_device *near, struct ib_device *far);
struct pair *connect_pair(enum ib_qp_type type);
void bring_up(struct end *end);
void move_to(struct end *end, enum ib_qp_state state);
enum ib_qp_state state_of(struct end *end);
void destroy_qp(struct end *end);
void destroy_end(struct end *end);
void destroy_pair(struct pair *pair);

/* work.c. The request or receive `id` uses the LENGTH bytes at slot(end, id). */
u8 *slot(struct end *end, u64 id);
void prepare(struct request *request, struct end *end, u64 id, enum ib_wr_opcode opcode);
void post(struct end *end, struct request *requests, int count);
void post_with_interrupts_off(struct end *end, struct request *requests, int count);
int try_send(struct end *end, u64 id);
int try_receive(struct end *end, u64 id);
struct ib_wc expect_completion(struct ib_cq *cq, u64 id, enum ib_wc_status status);
bool is_empty(struct ib_cq *cq);
void arm(struct end *end);
void exchange(struct end *end, u64 id);
struct ib_mr *map_buffer(struct end *end, void *start, size_t length);
void register_region(struct end *end, struct ib_mr *mr, int access);
void invalidate(struct end *end, u32 key);
void destroy_region(struct ib_mr *mr);

/* The groups. */
void test_flush(void);
void test_destroy(void);
void test_bad_requests(void);
void test_registration(void);
void leak_qps(void);
void test_leaks_wait(void);
void test_leaks_are_dead(void);
void send_at_shutdown(void);
void cancel_send_at_shutdown(void);

#endif
