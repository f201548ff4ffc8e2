/* SPDX-License-Identifier: GPL-2.0 */
/* Declaring test cases and checking results. Each case runs in its own process. */
#ifndef CASES_H
#define CASES_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define for_each(item, array) \
	for (__auto_type item = &(array)[0]; item != (array) + sizeof(array) / sizeof(*item); item++)

/* What sets a case apart from others that share its function. */
struct params {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	int variant;
	int count;
};

/* One end of the path under test, from the command line. */
struct port {
	struct ibv_device *device;
	int gid_index;
};

extern struct port requester_port, responder_port;

/* How many times slower than the stock kernel we allow this one to be. */
extern int slowness;
extern unsigned int random_seed;

void add_case(void (*run)(const struct params *), struct params params, const char *name, ...)
	__attribute__((format(printf, 3, 4)));

void add_atomic_cases(void);
void add_event_cases(void);
void add_explanation_cases(void);
void add_extended_cases(void);
void add_hostile_ring_cases(void);
void add_injection_cases(void);
void add_local_error_cases(void);
void add_notification_cases(void);
void add_paging_cases(void);
void add_persistence_cases(void);
void add_receive_error_cases(void);
void add_remote_error_cases(void);
void add_removal_cases(void);
void add_retry_cases(void);
void add_state_cases(void);
void add_stream_cases(void);
void add_transfer_cases(void);

/* Says what the case is doing now. Printed only if it then fails. */
void doing(const char *format, ...) __attribute__((format(printf, 1, 2)));

void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition)                               \
	do {                                           \
		if (!(condition))                      \
			FAIL("false: %s", #condition); \
	} while (0)

#define CHECK_EQ(seen, wanted)                                              \
	do {                                                                \
		long long seen_ = (seen), wanted_ = (wanted);               \
		if (seen_ != wanted_)                                       \
			FAIL("%s is %lld, not %lld", #seen, seen_, wanted_); \
	} while (0)

const char *type_name(enum ibv_qp_type type);
const char *opcode_name(enum ibv_wr_opcode opcode);

#endif
