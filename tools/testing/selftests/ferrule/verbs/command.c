// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

const char *run_for(const struct endpoint *end, const char *command)
{
	static char output[8192];
	char number[16];
	FILE *pipe;

	snprintf(number, sizeof(number), "%u", end->qp->qp_num);
	CHECK(!setenv("DEVICE", ibv_get_device_name(end->port.device), true) && !setenv("QP", number, true));
	CHECK(pipe = popen(command, "r"));
	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	if (pclose(pipe))
		FAIL("failed: %s", command);
	return output;
}

void expect_output(const struct endpoint *end, const char *command, const char *words, ...)
{
	const char *output = run_for(end, command);
	char wanted[512];
	va_list arguments;

	va_start(arguments, words);
	vsnprintf(wanted, sizeof(wanted), words, arguments);
	va_end(arguments);
	if (!strstr(output, wanted))
		FAIL("`%s` printed '%s', without '%s'", command, output, wanted);
}
