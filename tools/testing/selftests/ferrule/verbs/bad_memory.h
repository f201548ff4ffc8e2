/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in which a key and a range can be wrong, whether local or remote. */
#ifndef BAD_MEMORY_H
#define BAD_MEMORY_H

#include "endpoint.h"

enum memory_fault {
	WRONG_KEY,
	DEREGISTERED_KEY,
	KEY_OF_ANOTHER_PD,
	PAST_THE_END,
	BEFORE_THE_START,
	WRAPPING_ADDRESS,
	/* A region with no access flags, which can still be read locally. */
	NO_PERMISSION,
	MEMORY_FAULTS
};

extern const char *const memory_fault_names[MEMORY_FAULTS];

/* `length` bytes at an aligned address of `end`, with an lkey or an rkey. */
struct ibv_sge bad_memory(struct endpoint *end, enum memory_fault fault, uint32_t length, bool remote);

#endif
