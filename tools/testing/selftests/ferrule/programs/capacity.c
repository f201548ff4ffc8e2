// SPDX-License-Identifier: GPL-2.0
/*
 * Uses one advertised limit of the first device in full, and fails unless one more is refused.
 * IN_USE is how many objects of the kind the device has before the program starts.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define IPV4_GID 1

static struct ibv_context *context;
static struct ibv_device_attr device;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static struct ibv_qp *qp;
static struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh = { .sgid_index = IPV4_GID, .hop_limit = 1 } };
static char buffer[64];

static void *need(void *object, const char *what)
{
	if (!object)
		err(1, "no %s", what);
	return object;
}

static struct ibv_qp *create_qp(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = cap, .qp_type = type };

	return ibv_create_qp(pd, &attr);
}

static bool add_pd(int index)
{
	return ibv_alloc_pd(context);
}

static bool add_cq(int index)
{
	return ibv_create_cq(context, 1, NULL, NULL, 0);
}

static bool add_srq(int index)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } });
}

/* An SRQ spares each QP a ring. */
static bool add_qp(int index)
{
	if (!index)
		srq = need(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }), "SRQ");
	return create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1 });
}

static bool add_mr(int index)
{
	return ibv_reg_mr(pd, buffer, 1, 0);
}

static bool add_mw(int index)
{
	return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
}

static bool add_ah(int index)
{
	return ibv_create_ah(pd, &path);
}

static bool add_group(int index)
{
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, index >> 8, index } };

	if (!index)
		qp = need(create_qp(IBV_QPT_UD, (struct ibv_qp_cap){ 1, 1, 1, 1 }), "QP");
	return !(errno = ibv_attach_mcast(qp, &group, 0));
}

static bool add_attachment(int index)
{
	return add_group(index % device.max_mcast_grp);
}

static bool succeeds_with_entries(int entries)
{
	return ibv_create_cq(context, entries, NULL, NULL, 0);
}

static bool succeeds_with_sends(int sends)
{
	return create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ sends, 1, 1, 1 });
}

static bool succeeds_with_receives(int receives)
{
	return create_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, receives, 1, 1 });
}

static bool succeeds_with_shared_receives(int receives)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { receives, 1 } });
}

static bool succeeds_with_shared_sges(int sges)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, sges } });
}

static const struct limit {
	const char *name;
	const int *value;
	/* A limit is either a count of objects, or the size of one. */
	bool (*add)(int index);
	bool (*succeeds_with)(int size);
	/* How many such objects main() makes. */
	int ours;
} limits[] = {
	{ "max_pd", &device.max_pd, add_pd, .ours = 1 },
	{ "max_cq", &device.max_cq, add_cq, .ours = 1 },
	{ "max_srq", &device.max_srq, add_srq },
	{ "max_qp", &device.max_qp, add_qp },
	{ "max_mr", &device.max_mr, add_mr },
	{ "max_mw", &device.max_mw, add_mw },
	{ "max_ah", &device.max_ah, add_ah },
	{ "max_mcast_grp", &device.max_mcast_grp, add_group },
	{ "max_total_mcast_qp_attach", &device.max_total_mcast_qp_attach, add_attachment },
	{ "max_cqe", &device.max_cqe, .succeeds_with = succeeds_with_entries },
	{ "max_send_wr", &device.max_qp_wr, .succeeds_with = succeeds_with_sends },
	{ "max_recv_wr", &device.max_qp_wr, .succeeds_with = succeeds_with_receives },
	{ "max_srq_wr", &device.max_srq_wr, .succeeds_with = succeeds_with_shared_receives },
	{ "max_srq_sge", &device.max_srq_sge, .succeeds_with = succeeds_with_shared_sges },
	{},
};

static void reach_count(const struct limit *limit, int room)
{
	for (int index = 0; index < room; index++)
		if (!limit->add(index))
			err(1, "only %d of %d were made", index, room);
	if (limit->add(room))
		errx(1, "one more than %d was made", room);
	if (errno != ENOMEM)
		err(1, "the wrong error for one more");
}

static void reach_size(const struct limit *limit)
{
	if (!limit->succeeds_with(*limit->value))
		err(1, "%d was refused", *limit->value);
	if (limit->succeeds_with(*limit->value + 1))
		errx(1, "one more than %d was accepted", *limit->value);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "device list");
	const struct limit *limit = limits;

	if (argc != 3)
		errx(2, "usage: capacity LIMIT IN_USE");
	while (limit->name && strcmp(limit->name, argv[1]))
		limit++;
	if (!limit->name)
		errx(2, "no limit is named %s", argv[1]);
	context = need(ibv_open_device(need(*devices, "device")), "context");
	pd = need(ibv_alloc_pd(context), "PD");
	cq = need(ibv_create_cq(context, 1, NULL, NULL, 0), "CQ");
	if (ibv_query_device(context, &device) || ibv_query_gid(context, 1, IPV4_GID, &path.grh.dgid))
		errx(1, "cannot query the device");
	if (limit->add)
		reach_count(limit, *limit->value - limit->ours - atoi(argv[2]));
	else
		reach_size(limit);
	return 0;
}
