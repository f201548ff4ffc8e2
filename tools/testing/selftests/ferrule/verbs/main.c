// SPDX-License-Identifier: GPL-2.0
/* Runs groups of libibverbs cases between two ports, and reports in KTAP. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "cases.h"
#include "kselftest.h"

#define CASE_SECONDS 60

struct test_case {
	char *name;
	void (*run)(const struct params *params);
	struct params params;
};

static const struct {
	const char *name;
	void (*add_cases)(void);
} groups[] = {
	{ "atomics", add_atomic_cases },
	{ "events", add_event_cases },
	{ "explanations", add_explanation_cases },
	{ "extended", add_extended_cases },
	{ "hostile_rings", add_hostile_ring_cases },
	{ "injection", add_injection_cases },
	{ "local_errors", add_local_error_cases },
	{ "notification", add_notification_cases },
	{ "paging", add_paging_cases },
	{ "persistence", add_persistence_cases },
	{ "receive_errors", add_receive_error_cases },
	{ "remote_errors", add_remote_error_cases },
	{ "removal", add_removal_cases },
	{ "retries", add_retry_cases },
	{ "states", add_state_cases },
	{ "stream", add_stream_cases },
	{ "transfers", add_transfer_cases },
};

struct port requester_port, responder_port;
int slowness;
unsigned int random_seed;

static struct test_case *cases;
static int case_count;
static char activity[160];

void add_case(void (*run)(const struct params *), struct params params, const char *name, ...)
{
	struct test_case added = { .run = run, .params = params };
	va_list arguments;

	va_start(arguments, name);
	CHECK(vasprintf(&added.name, name, arguments) >= 0);
	va_end(arguments);
	cases = reallocarray(cases, case_count + 1, sizeof(*cases));
	CHECK(cases);
	cases[case_count++] = added;
}

void doing(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(activity, sizeof(activity), format, arguments);
	va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	printf("# %s:%d: ", file, line);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf(*activity ? " (%s)\n" : "%s\n", activity);
	exit(KSFT_FAIL);
}

const char *type_name(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" : "UD";
}

const char *opcode_name(enum ibv_wr_opcode opcode)
{
	static const char *const names[] = {
		[IBV_WR_SEND] = "SEND",
		[IBV_WR_SEND_WITH_IMM] = "SEND_WITH_IMM",
		[IBV_WR_RDMA_WRITE] = "WRITE",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "WRITE_WITH_IMM",
		[IBV_WR_RDMA_READ] = "READ",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "CMP_AND_SWP",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "FETCH_AND_ADD",
	};

	return names[opcode];
}

static struct port find_port(struct ibv_device **devices, const char *name, const char *gid_index)
{
	for (; *devices; devices++)
		if (!strcmp(ibv_get_device_name(*devices), name))
			return (struct port){ *devices, atoi(gid_index) };
	ksft_exit_fail_msg("no device is named %s\n", name);
}

static void add_group(const char *name)
{
	for_each(group, groups)
		if (!strcmp(group->name, name))
			return group->add_cases();
	ksft_exit_fail_msg("no group is named %s\n", name);
}

static int setting(const char *variable, int fallback)
{
	return getenv(variable) ? atoi(getenv(variable)) : fallback;
}

static bool passes(const struct test_case *test)
{
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child) {
		alarm(CASE_SECONDS * slowness);
		srandom(random_seed);
		test->run(&test->params);
		exit(KSFT_PASS);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status))
		ksft_print_msg("ended by a signal: %s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

int main(int argc, char **argv)
{
	const char *filter = getenv("FERRULE_CASES") ?: "";
	struct ibv_device **devices;
	int selected = 0;

	ksft_print_header();
	if (argc != 6)
		ksft_exit_fail_msg("usage: verbs GROUP REQUESTER GID_INDEX RESPONDER GID_INDEX\n");
	devices = ibv_get_device_list(NULL);
	if (!devices)
		ksft_exit_fail_perror("cannot list the RDMA devices");
	requester_port = find_port(devices, argv[2], argv[3]);
	responder_port = find_port(devices, argv[4], argv[5]);
	slowness = setting("FERRULE_SLOWNESS", 1);
	random_seed = setting("FERRULE_SEED", 1);

	add_group(argv[1]);
	for (int i = 0; i < case_count; i++)
		if (strstr(cases[i].name, filter))
			cases[selected++] = cases[i];
	ksft_set_plan(selected);
	for (int i = 0; i < selected; i++)
		ksft_test_result(passes(&cases[i]), "%s\n", cases[i].name);
	ksft_finished();
}
