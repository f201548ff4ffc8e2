// SPDX-License-Identifier: GPL-2.0
/*
 * load [OPTION]... CLIENT_DEVICE SERVER_DEVICE
 *
 * Prints one figure a line, after its name. Times are in nanoseconds.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "load.h"

#define SETTLING_US 200000

struct options options = {
	.type = IBV_QPT_RC,
	.opcode = IBV_WR_SEND,
	.size = 1,
	.sges = 1,
	.depth = 1,
	.qps = 1,
	.mtu = 4096,
};
struct end client, server;

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static double number(double least, double most)
{
	char *end;
	double value = strtod(optarg, &end);

	if (*end || !(value >= least && value <= most))
		errx(2, "'%s' is not a number from %g to %g", optarg, least, most);
	return value;
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "uc", no_argument, (int *)&options.type, IBV_QPT_UC },
		{ "ud", no_argument, (int *)&options.type, IBV_QPT_UD },
		{ "send", no_argument, (int *)&options.opcode, IBV_WR_SEND },
		{ "write", no_argument, (int *)&options.opcode, IBV_WR_RDMA_WRITE },
		{ "write-immediate", no_argument, (int *)&options.opcode, IBV_WR_RDMA_WRITE_WITH_IMM },
		{ "read", no_argument, (int *)&options.opcode, IBV_WR_RDMA_READ },
		{ "fetch-add", no_argument, (int *)&options.opcode, IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ "compare-swap", no_argument, (int *)&options.opcode, IBV_WR_ATOMIC_CMP_AND_SWP },
		{ "srq", no_argument, &options.srq, true },
		{ "on-demand", no_argument, &options.on_demand, true },
		/* Discards the server's pages before each message. */
		{ "cold", no_argument, &options.cold, true },
		/* Also reports what the QPs hold once their traffic has ended. */
		{ "idle", no_argument, &options.idle, true },
		/* Only registers one buffer. */
		{ "register", no_argument, &options.registration, true },
		{ "size", required_argument, NULL, 's' },
		{ "sges", required_argument, NULL, 'g' },
		{ "depth", required_argument, NULL, 'd' },
		{ "qps", required_argument, NULL, 'q' },
		{ "few", required_argument, NULL, 'f' },
		{ "gid-index", required_argument, NULL, 'x' },
		{ "mtu", required_argument, NULL, 'm' },
		{ "seconds", required_argument, NULL, 't' },
		{},
	};
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		switch (option) {
		case 0: break;
		case 's': options.size = number(1, 1L << 31); break;
		case 'g': options.sges = number(1, MAX_SGES); break;
		case 'd': options.depth = number(1, 4096); break;
		case 'q': options.qps = number(1, 1 << 20); break;
		case 'f': options.few = number(1, options.qps); break;
		case 'x': options.gid_index = number(0, 255); break;
		case 'm': options.mtu = number(256, 4096); break;
		case 't': options.seconds = number(0, 3600); break;
		default: exit(2);
		}
	}
	if (argc - optind != 2)
		errx(2, "name the client's device and the server's");
}

/* Adds up the number that `format` finds on each line of a file. */
static long sum_in(const char *path, const char *format)
{
	FILE *file = fopen(path, "r");
	long sum = 0, value;
	char line[512];

	NEED(file);
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, format, &value) == 1)
			sum += value;
	fclose(file);
	return sum;
}

/* With the pages that each CPU keeps for itself, which MemFree leaves out. */
static long free_memory(void)
{
	usleep(SETTLING_US);
	return sum_in("/proc/meminfo", "MemFree: %ld") * 1024 +
	       sum_in("/proc/zoneinfo", " count: %ld") * getpagesize();
}

/* The timers that Ferrule's modules have set. */
static long pending_timers(void)
{
	FILE *file = fopen("/proc/timer_list", "r");
	char line[512];
	long count = 0;

	NEED(file);
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, "ferrule");
	fclose(file);
	return count;
}

int main(int argc, char **argv)
{
	long free_before = 0, received_size;
	struct result result;
	double start;

	parse_options(argc, argv);
	open_end(&client, argv[optind]);
	if (options.registration) {
		printf("time %f\n", register_buffer(&client, options.size));
		return 0;
	}
	open_end(&server, argv[optind + 1]);
	received_size = options.size + (options.type == IBV_QPT_UD ? GRH_SIZE : 0);
	register_buffer(&client, options.size);
	register_buffer(&server, received_size);
	lay_out_sges(&client, options.size);
	lay_out_sges(&server, received_size);
	if (options.idle)
		free_before = free_memory();

	start = now();
	connect_qps();
	printf("connect %f\n", (now() - start) / (2 * options.qps));

	post_first_receives();
	/* The first messages find the neighbour, the route and the pages. */
	run_traffic(options.qps, 0);
	if (options.few)
		printf("few %f\n", run_traffic(options.few, options.seconds).nanoseconds_each);
	result = run_traffic(options.qps, options.seconds);
	printf("time %f\nspread %f\n", result.nanoseconds_each, result.spread);
	if (options.idle) {
		printf("memory %ld\n", (free_before - free_memory()) / (2 * options.qps));
		printf("timers %ld\n", pending_timers());
	}
	return 0;
}
