// SPDX-License-Identifier: GPL-2.0
/* The requester's device is deleted under a program that only polls. */
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

#define OUTSTANDING 8
#define OFFSET 64
#define LENGTH 32

static void delete_link(struct ibv_device *device)
{
	char *command[] = { "rdma", "link", "del", (char *)ibv_get_device_name(device), NULL };
	int status;
	pid_t pid;

	CHECK_EQ(posix_spawnp(&pid, command[0], NULL, NULL, command, environ), 0);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
}

static void poller_sees_flushes(const struct params *params)
{
	struct endpoint *ends[] = {
		&connect_pair(default_options(IBV_QPT_RC))->requester,
		&connect_pair(default_options(IBV_QPT_UC))->requester,
		&connect_pair(default_options(IBV_QPT_UD))->requester,
	};
	struct endpoint *reliable = ends[0];

	for (int id = 0; id < OUTSTANDING; id++) {
		/* The peer has no receives, so these stay outstanding. */
		post(reliable, request_at(reliable, id, IBV_WR_SEND, OFFSET, LENGTH));
		for_each(end, ends)
			post_receive(*end, id, OFFSET, LENGTH);
	}
	delete_link(requester_port.device);
	for (int id = 0; id < OUTSTANDING; id++) {
		expect_flush(reliable->send_cq, id);
		for_each(end, ends)
			expect_flush((*end)->receive_cq, id);
	}
	expect_empty(reliable->send_cq);
	for_each(end, ends) {
		expect_empty((*end)->receive_cq);
		expect_event(*end, IBV_EVENT_DEVICE_FATAL);
	}
}

void add_removal_cases(void)
{
	add_case(poller_sees_flushes, (struct params){}, "deleting the link flushes every request");
}
