// SPDX-License-Identifier: GPL-2.0
/* What an unprivileged user can make the kernel hold. It runs one case on the first device. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB (1L << 20)
/* The least that a ring spends on an entry. */
#define ENTRY_SIZE 64

#define CHECK(condition)                                                               \
	do {                                                                           \
		if (!(condition)) {                                                    \
			printf("line %d: false: %s (%m)\n", __LINE__, #condition);     \
			exit(1);                                                       \
		}                                                                      \
	} while (0)

#define CHECK_REFUSED(object, error) CHECK(!(object) && errno == (error))

static struct ibv_context *context;
static struct ibv_device_attr device;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static const char *cgroup;
static int gid_index;

static long read_field(const char *path, const char *field)
{
	FILE *file = fopen(path, "r");
	char line[256];
	long value = -1;

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			value = atol(line + strlen(field));
	fclose(file);
	CHECK(value >= 0);
	return value;
}

static long charged(void)
{
	char path[256];

	snprintf(path, sizeof(path), "%s/memory.current", cgroup);
	return read_field(path, "");
}

static long pinned(void)
{
	return 1024 * read_field("/proc/self/status", "VmPin:");
}

static struct ibv_qp *create_qp(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	return ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = type });
}

static struct ibv_srq *create_srq(uint32_t receives, uint32_t sges)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { receives, sges } });
}

static void rings_are_charged(void)
{
	const long entries = (1 << 17) - 1, least = entries * ENTRY_SIZE * 3 / 4;
	long start = charged(), before;
	struct ibv_qp *sender, *receiver;
	struct ibv_srq *srq;
	struct ibv_cq *big;

	CHECK((big = ibv_create_cq(context, entries, NULL, NULL, 0)) && charged() > start + least);
	before = charged();
	CHECK((srq = create_srq(entries, 1)) && charged() > before + least);
	before = charged();
	CHECK((sender = create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ entries / 4, 1, 1, 1 })) && charged() > before + least);
	before = charged();
	CHECK((receiver = create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, entries, 1, 1 })) && charged() > before + least);
	CHECK(!ibv_destroy_qp(sender) && !ibv_destroy_qp(receiver) && !ibv_destroy_srq(srq) && !ibv_destroy_cq(big));
	for (int tries = 0; charged() > start + least; tries++) {
		CHECK(tries < 100);
		usleep(100000);
	}
}

static void ring_past_the_cgroup(void)
{
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ device.max_qp_wr, 1, 1, 1 }), ENOMEM);
}

static void pins_are_limited(void)
{
	char *memory = aligned_alloc(MIB, 3 * MIB);
	struct ibv_mr *mr;

	CHECK(memory && !setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 4 * MIB, 4 * MIB }));
	CHECK((mr = ibv_reg_mr(pd, memory, 3 * MIB, IBV_ACCESS_LOCAL_WRITE)) && pinned() == 3 * MIB);
	CHECK_REFUSED(ibv_reg_mr(pd, memory, 2 * MIB, IBV_ACCESS_LOCAL_WRITE), ENOMEM);
	CHECK(pinned() == 3 * MIB && !ibv_dereg_mr(mr) && pinned() == 0);
	CHECK(ibv_reg_mr(pd, memory, 2 * MIB, IBV_ACCESS_LOCAL_WRITE));
}

static void sizes_are_limited(void)
{
	const uint32_t entries = device.max_qp_wr + 1, sges = device.max_sge + 1;

	CHECK(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, sges - 1, sges - 1 }));
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ entries, 1, 1, 1 }), EINVAL);
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, entries, 1, 1 }), EINVAL);
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, sges, 1 }), EINVAL);
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, sges }), EINVAL);
	CHECK_REFUSED(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1, MIB }), EINVAL);
	CHECK_REFUSED(create_srq(device.max_srq_wr + 1, 1), EINVAL);
	CHECK_REFUSED(create_srq(1, device.max_srq_sge + 1), EINVAL);
	CHECK_REFUSED(ibv_create_cq(context, device.max_cqe + 1, NULL, NULL, 0), EINVAL);
	CHECK(ibv_resize_cq(cq, device.max_cqe + 1) == EINVAL);
}

static void reads_are_limited(void)
{
	struct ibv_qp *qp = create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1 });
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.max_dest_rd_atomic = device.max_qp_rd_atom + 1,
		.max_rd_atomic = device.max_qp_init_rd_atom + 1,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
	};
	const int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;

	attr.ah_attr.grh.sgid_index = gid_index;
	CHECK(qp && !ibv_query_gid(context, 1, attr.ah_attr.grh.sgid_index, &attr.ah_attr.grh.dgid));
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr, rtr) == EINVAL);
	attr.max_dest_rd_atomic--;
	CHECK(!ibv_modify_qp(qp, &attr, rtr));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr, rts) == EINVAL);
	attr.max_rd_atomic--;
	CHECK(!ibv_modify_qp(qp, &attr, rts));
}

static void group_members_are_limited(void)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

	for (int members = 0; members <= device.max_mcast_qp_attach; members++) {
		struct ibv_qp *qp = create_qp(IBV_QPT_UD, (struct ibv_qp_cap){ 1, 1, 1, 1 });

		CHECK(qp);
		CHECK(ibv_attach_mcast(qp, &group, 0) == (members < device.max_mcast_qp_attach ? 0 : ENOMEM));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "rings", rings_are_charged },	{ "huge_ring", ring_past_the_cgroup },
		{ "pins", pins_are_limited },	{ "sizes", sizes_are_limited },
		{ "reads", reads_are_limited }, { "group_members", group_members_are_limited },
	};
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(argc == 4 && geteuid() != 0 && devices && *devices);
	cgroup = argv[2];
	gid_index = atoi(argv[3]);
	CHECK((context = ibv_open_device(*devices)) && !ibv_query_device(context, &device));
	CHECK((pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, 1, NULL, NULL, 0)));
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(cases[i].name, argv[1])) {
			cases[i].run();
			return 0;
		}
	}
	printf("no case is named %s\n", argv[1]);
	return 1;
}
