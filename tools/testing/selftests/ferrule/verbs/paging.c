// SPDX-License-Identifier: GPL-2.0
/* Memory that is registered on demand follows the process's address space. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

#define PAGE 4096
#define OFFSET (PAGE - 104)
#define LENGTH 200

enum { EXPLICIT, IMPLICIT };

static struct ibv_mr *register_on_demand(struct endpoint *end, void *start, size_t length, int kind)
{
	const int access = FULL_ACCESS | IBV_ACCESS_ON_DEMAND;
	struct ibv_mr *mr = kind == IMPLICIT ? ibv_reg_mr(end->pd, NULL, SIZE_MAX, access) :
					       ibv_reg_mr(end->pd, start, length, access);

	CHECK(mr);
	return mr;
}

/* No page of either buffer is known to the device yet. */
static struct pair *connect_on_demand(const struct params *params)
{
	struct pair *pair = connect_pair(default_options(params->type));
	struct endpoint *ends[] = { &pair->requester, &pair->responder };

	for_each(end, ends) {
		CHECK_EQ(ibv_dereg_mr((*end)->mr), 0);
		(*end)->mr = register_on_demand(*end, (*end)->buffer, BUFFER_SIZE, params->variant);
	}
	return pair;
}

static void transfer(struct pair *pair, enum ibv_wr_opcode opcode, size_t offset, uint32_t length)
{
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;

	if (takes_receive(opcode))
		post_receive(responder, 2, offset, length);
	post(requester, request_at(requester, 1, opcode, offset, length));
	expect_success(requester->send_cq, 1);
	if (takes_receive(opcode))
		expect_success(responder->receive_cq, 2);
	expect_copy(opcode == IBV_WR_RDMA_READ ? requester : responder, offset, length);
	check_memory(requester);
	check_memory(responder);
}

static void first_touch(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);

	transfer(pair, params->opcode, OFFSET, LENGTH);
	if (params->type != IBV_QPT_UD)
		transfer(pair, params->opcode, 3 * PAGE + 1, BUFFER_SIZE - 4 * PAGE);
	destroy_pair(pair);
}

/* Each message faults in a page of its own, while the others wait behind it. */
static void messages_stay_in_order(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request requests[16];

	for (int i = 0; i < 16; i++) {
		post_receive(responder, i, (15 - i) * 3 * PAGE + OFFSET, LENGTH);
		requests[i] = request_at(requester, i, IBV_WR_SEND, OFFSET + i, LENGTH);
	}
	post_list(requester, requests, 16);
	for (int i = 0; i < 16; i++) {
		size_t offset = (15 - i) * 3 * PAGE + OFFSET;

		expect_success(requester->send_cq, i);
		expect_success(responder->receive_cq, i);
		accept_memory(responder, offset - header_size(responder), header_size(responder));
		memcpy(responder->expected + offset, requester->expected + OFFSET + i, LENGTH);
	}
	destroy_pair(pair);
}

static void atomic_runs_once(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);
	struct endpoint *requester = &pair->requester, *responder = &pair->responder;
	struct request request = request_at(requester, 1, IBV_WR_ATOMIC_FETCH_AND_ADD, OFFSET, 8);

	request.wr.wr.atomic.compare_add = 5;
	post(requester, request);
	expect_success(requester->send_cq, 1);
	expect_copy(requester, OFFSET, 8);
	*(uint64_t *)(responder->expected + OFFSET) += 5;
	destroy_pair(pair);
}

static void replace_pages(struct endpoint *end, int fill)
{
	CHECK(mmap(end->buffer, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
	      end->buffer);
	if (fill)
		memset(end->buffer, fill, 2 * PAGE);
	memset(end->expected, fill, 2 * PAGE);
}

static void follows_new_mappings(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);

	for (int round = 1; round < 4; round++) {
		transfer(pair, IBV_WR_SEND, OFFSET, LENGTH);
		replace_pages(&pair->requester, round);
		replace_pages(&pair->responder, 0);
	}
	/* This maps the zero page, which the next write must not go to. */
	transfer(pair, IBV_WR_RDMA_READ, OFFSET, LENGTH);
	replace_pages(&pair->requester, 9);
	transfer(pair, IBV_WR_SEND, OFFSET, LENGTH);
	destroy_pair(pair);
}

static void child_keeps_its_copy(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);
	int go[2], status;
	pid_t child;

	transfer(pair, IBV_WR_SEND, OFFSET, LENGTH);
	CHECK_EQ(pipe(go), 0);
	CHECK((child = fork()) >= 0);
	if (!child) {
		CHECK_EQ(read(go[0], &status, 1), 1);
		check_memory(&pair->responder);
		_exit(0);
	}
	replace_pages(&pair->requester, 7);
	transfer(pair, IBV_WR_SEND, OFFSET, LENGTH);
	CHECK_EQ(write(go[1], "", 1), 1);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	destroy_pair(pair);
}

/* Far more than the guest has, or than the memlock limit would allow. */
static void pins_nothing(const struct params *params)
{
	const size_t size = 1ul << 40, place = size / 2;
	struct pair *pair = connect_pair(default_options(IBV_QPT_RC));
	struct endpoint *requester = &pair->requester;
	struct request request = request_at(requester, 1, IBV_WR_RDMA_WRITE, 0, LENGTH);
	uint8_t *huge = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	unsigned char resident;

	CHECK(huge != MAP_FAILED);
	aim_request(&request, (uintptr_t)huge + place,
		    register_on_demand(&pair->responder, huge, size, params->variant)->rkey);
	post(requester, request);
	expect_success(requester->send_cq, 1);
	CHECK(!mincore(huge, PAGE, &resident) && !(resident & 1));
	CHECK(!memcmp(huge + place, requester->buffer, LENGTH));
	destroy_pair(pair);
}

enum { UNMAPPED, READ_ONLY, SECRET, KERNEL_ADDRESS, BAD_PAGES };

static uintptr_t bad_page(int kind)
{
	void *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (kind == KERNEL_ADDRESS)
		return 0xffff888000001000;
	if (kind == SECRET) {
		int secret = syscall(SYS_memfd_secret, 0);

		/* A kernel that was built without them has no such pages to get wrong. */
		if (secret < 0 && errno == ENOSYS)
			return (uintptr_t)page;
		CHECK(secret >= 0 && !ftruncate(secret, PAGE));
		page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, secret, 0);
	}
	CHECK(page != MAP_FAILED);
	if (kind == UNMAPPED)
		CHECK_EQ(munmap(page, PAGE), 0);
	return (uintptr_t)page;
}

static void bad_page_fails_the_request(const struct params *params)
{
	struct pair *pair = connect_on_demand(params);
	struct endpoint *requester = &pair->requester;
	struct request request = request_at(requester, 1, params->opcode, OFFSET, LENGTH);
	const bool remote = params->opcode == IBV_WR_RDMA_WRITE;

	if (remote)
		request.wr.wr.rdma.remote_addr = bad_page(params->count);
	else
		request.sges[0].addr = bad_page(params->count);
	post(requester, request);
	expect_completion(requester->send_cq, 1, remote ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	destroy_pair(pair);
}

void add_paging_cases(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ };
	const char *const pages[] = { "unmapped", "read-only", "secret", "kernel" };
	struct params params = { .type = IBV_QPT_RC };

	for (params.variant = EXPLICIT; params.variant <= IMPLICIT; params.variant++) {
		const char *kind = params.variant == IMPLICIT ? "implicit" : "explicit";

		for_each(type, all_types) {
			params.type = *type;
			add_case(messages_stay_in_order, params, "%s: %s stays in order", kind, type_name(*type));
			for_each(opcode, opcodes) {
				params.opcode = *opcode;
				if (supports(*type, *opcode))
					add_case(first_touch, params, "%s: %s %s", kind, type_name(*type),
						 opcode_name(*opcode));
			}
		}
		params.type = IBV_QPT_RC;
		add_case(atomic_runs_once, params, "%s: an atomic runs once", kind);
		add_case(follows_new_mappings, params, "%s: new mappings are followed", kind);
		add_case(child_keeps_its_copy, params, "%s: a child keeps its copy", kind);
		add_case(pins_nothing, params, "%s: a terabyte costs one page", kind);
	}
	params.variant = IMPLICIT;
	for (params.count = 0; params.count < BAD_PAGES; params.count++) {
		params.opcode = IBV_WR_RDMA_WRITE;
		add_case(bad_page_fails_the_request, params, "WRITE to %s memory", pages[params.count]);
		params.opcode = IBV_WR_RDMA_READ;
		add_case(bad_page_fails_the_request, params, "READ into %s memory", pages[params.count]);
	}
}
