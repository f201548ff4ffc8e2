// SPDX-License-Identifier: GPL-2.0
#include "bad_memory.h"

const char *const memory_fault_names[] = {
	[WRONG_KEY] = "a wrong key",
	[DEREGISTERED_KEY] = "a deregistered key",
	[KEY_OF_ANOTHER_PD] = "a key of another PD",
	[PAST_THE_END] = "a range past the end",
	[BEFORE_THE_START] = "a range before the start",
	[WRAPPING_ADDRESS] = "an address that wraps",
	[NO_PERMISSION] = "no permission",
};

struct ibv_sge bad_memory(struct endpoint *end, enum memory_fault fault, uint32_t length, bool remote)
{
	struct ibv_sge sge = { .addr = (uintptr_t)end->buffer, .length = length };
	struct ibv_mr *mr = end->mr;

	if (fault == DEREGISTERED_KEY)
		mr = register_buffer(end, end->pd, FULL_ACCESS);
	else if (fault == KEY_OF_ANOTHER_PD)
		mr = register_buffer(end, ibv_alloc_pd(end->context), FULL_ACCESS);
	else if (fault == NO_PERMISSION)
		mr = register_buffer(end, end->pd, 0);
	sge.lkey = remote ? mr->rkey : mr->lkey;

	if (fault == DEREGISTERED_KEY)
		CHECK_EQ(ibv_dereg_mr(mr), 0);
	else if (fault == WRONG_KEY)
		sge.lkey ^= 1;
	else if (fault == PAST_THE_END)
		sge.addr += BUFFER_SIZE - length + 8;
	else if (fault == BEFORE_THE_START)
		sge.addr -= 8;
	else if (fault == WRAPPING_ADDRESS)
		sge.addr = -8;
	return sge;
}
