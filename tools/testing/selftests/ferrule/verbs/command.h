/* SPDX-License-Identifier: GPL-2.0 */
/* Running `ferrule` and `rdma` on the QP of an endpoint. */
#ifndef COMMAND_H
#define COMMAND_H

#include "endpoint.h"

/* Returns what a shell command prints. It has $DEVICE and $QP, and must succeed. */
const char *run_for(const struct endpoint *end, const char *command);

/* Fails unless what the command prints holds the words. */
void expect_output(const struct endpoint *end, const char *command, const char *words, ...)
	__attribute__((format(printf, 3, 4)));

#define expect_why(end, ...) \
	expect_output(end, "ferrule why --device $DEVICE --qp $QP --pid $PPID", __VA_ARGS__)

#endif
