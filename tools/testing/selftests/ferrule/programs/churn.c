// SPDX-License-Identifier: GPL-2.0
/*
 * The storm's user program: traffic, state changes and deregistration at random.
 *
 * Any verb may fail, since devices go and allocations fail. What may not happen is a completion
 * out of order, wrong data, or a write to memory that has been deregistered. It prints a line
 * after its first verified transfer, and runs until its input closes.
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LANES 2
#define DEPTH 16
#define SIZE 16384
#define QKEY 1
#define GRH_SIZE 40
#define SOURCE_BYTE 0x5a
#define REVOKED_BYTE 0xee
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct port {
	struct ibv_context *context;
	struct ibv_pd *pd;
	union ibv_gid gid;
	int gid_index;
};

struct end {
	struct port *port;
	struct end *peer;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint32_t lkey, rkey;
	enum ibv_mtu mtu;
	/* Of sends and of receives. A request's ID is twice its number, plus its index here. */
	uint64_t posted[2], completed[2];
	bool revoked;
	struct {
		uint8_t source[SIZE], sink[SIZE + GRH_SIZE];
	} memory;
};

struct lane {
	pthread_t thread;
	unsigned int seed;
	enum ibv_qp_type type;
	struct end ends[2];
};

static struct port ports[2];
static struct lane lanes[LANES];
static atomic_bool announced, stopping;
static bool failing_allocations;

static void die(const char *why)
{
	fprintf(stderr, "churn: %s\n", why);
	exit(1);
}

static unsigned int pick(struct lane *lane, unsigned int choices)
{
	return rand_r(&lane->seed) % choices;
}

static bool is_filled(const uint8_t *bytes, size_t length, uint8_t value)
{
	return !length || (*bytes == value && !memcmp(bytes, bytes + 1, length - 1));
}

static bool create_end(struct lane *lane, struct end *end)
{
	struct ibv_qp_init_attr attr = { .cap = { DEPTH, DEPTH, 1, 1 }, .qp_type = lane->type, .sq_sig_all = 1 };

	memset(end->memory.source, SOURCE_BYTE, SIZE);
	end->mr = ibv_reg_mr(end->port->pd, &end->memory, sizeof(end->memory), ACCESS);
	end->cq = ibv_create_cq(end->port->context, 2 * DEPTH, NULL, NULL, 0);
	if (!end->mr || !end->cq)
		return false;
	end->lkey = end->mr->lkey;
	end->rkey = end->mr->rkey;
	attr.send_cq = attr.recv_cq = end->cq;
	end->qp = ibv_create_qp(end->port->pd, &attr);
	return end->qp;
}

static bool connect_end(struct lane *lane, struct end *end)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY, .qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024 + pick(lane, 3), .dest_qp_num = end->peer->qp->qp_num,
		.max_rd_atomic = 4, .max_dest_rd_atomic = 4,
		/* About a millisecond and up, so that timers are firing when the QP stops. */
		.min_rnr_timer = 14, .timeout = 9 + pick(lane, 8), .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = { .is_global = 1, .port_num = 1,
			     .grh = { end->peer->port->gid, 0, end->port->gid_index, 64 } },
	};
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	int rtr = IBV_QP_STATE, rts = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (end == lane->ends + 1)
		attr.path_mtu = end->peer->mtu;
	end->mtu = attr.path_mtu;
	if (lane->type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
		end->ah = ibv_create_ah(end->port->pd, &attr.ah_attr);
		if (!end->ah)
			return false;
	} else {
		init |= IBV_QP_ACCESS_FLAGS;
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (lane->type == IBV_QPT_RC) {
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	if (ibv_modify_qp(end->qp, &attr, init))
		return false;
	attr.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(end->qp, &attr, rtr))
		return false;
	attr.qp_state = IBV_QPS_RTS;
	return !ibv_modify_qp(end->qp, &attr, rts);
}

static void revoke_memory(struct end *end)
{
	if (!end->mr || ibv_dereg_mr(end->mr))
		return;
	end->mr = NULL;
	end->revoked = true;
	memset(&end->memory, REVOKED_BYTE, sizeof(end->memory));
}

/* Says whether the device has let go of the end's memory. */
static bool destroy_end(struct end *end)
{
	if (end->qp)
		ibv_destroy_qp(end->qp);
	if (end->ah)
		ibv_destroy_ah(end->ah);
	if (end->cq)
		ibv_destroy_cq(end->cq);
	if (end->revoked && !is_filled((uint8_t *)&end->memory, sizeof(end->memory), REVOKED_BYTE))
		die("memory was written after its deregistration");
	return !end->mr || !ibv_dereg_mr(end->mr);
}

static void post_send(struct lane *lane, struct end *end)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	bool datagram = lane->type == IBV_QPT_UD;
	struct ibv_sge sge = { (uintptr_t)end->memory.source, 1 + pick(lane, datagram ? 1024 : SIZE), end->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = 2 * end->posted[0], .sg_list = &sge, .num_sge = 1,
		.opcode = opcodes[pick(lane, datagram ? 1 : lane->type == IBV_QPT_UC ? 2 : 3)],
		.wr.rdma = { (uintptr_t)end->peer->memory.sink, end->peer->rkey },
	};

	if (end->posted[0] - end->completed[0] == DEPTH)
		return;
	if (wr.opcode == IBV_WR_RDMA_READ) {
		sge.addr = (uintptr_t)end->memory.sink;
		wr.wr.rdma.remote_addr = (uintptr_t)end->peer->memory.source;
	}
	if (datagram) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	}
	/* librxe has queued the request even if its doorbell then fails. */
	ibv_post_send(end->qp, &wr, &bad);
	end->posted[0]++;
}

static void post_receive(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->memory.sink, sizeof(end->memory.sink), end->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = 2 * end->posted[1] + 1, .sg_list = &sge, .num_sge = 1 };

	if (end->posted[1] - end->completed[1] < DEPTH && !ibv_post_recv(end->qp, &wr, &bad))
		end->posted[1]++;
}

static void poll_end(struct lane *lane, struct end *end)
{
	size_t header = lane->type == IBV_QPT_UD ? GRH_SIZE : 0;
	struct ibv_wc wc;

	while (ibv_poll_cq(end->cq, 1, &wc) == 1) {
		if (wc.wr_id / 2 != end->completed[wc.wr_id % 2]++)
			die("a completion was lost, repeated or out of order");
		if (wc.status || wc.opcode != IBV_WC_RECV || end->revoked)
			continue;
		if (!is_filled(end->memory.sink + header, wc.byte_len - header, SOURCE_BYTE))
			die("a receive holds the wrong bytes");
		if (end->port != end->peer->port && !atomic_exchange(&announced, true))
			puts("carrying traffic");
	}
}

static void disturb(struct lane *lane, struct end *end)
{
	const enum ibv_qp_state states[] = { IBV_QPS_ERR, IBV_QPS_SQD, IBV_QPS_RTS };

	if (pick(lane, 3))
		ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = states[pick(lane, 3)] }, IBV_QP_STATE);
	else
		revoke_memory(end);
}

static void use_connection(struct lane *lane)
{
	for (int steps = 20 + pick(lane, 100); steps && !stopping; steps--) {
		struct end *end = &lane->ends[pick(lane, 2)];
		unsigned int choice = pick(lane, 100);

		if (choice < 50)
			post_send(lane, end);
		else if (choice < 90)
			post_receive(end);
		else if (choice < 96)
			usleep(2000);
		else
			disturb(lane, end);
		poll_end(lane, end);
	}
	if (pick(lane, 2))
		ibv_modify_qp(lane->ends[0].qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET }, IBV_QP_STATE);
}

static void let_allocations_fail(void)
{
	int file = open("/proc/thread-self/make-it-fail", O_WRONLY);

	if (file < 0 || write(file, "1", 1) != 1)
		die("cannot ask for failing allocations");
	close(file);
}

static void *run_lane(void *argument)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct lane *lane = argument;
	struct end *near = lane->ends, *far = near + 1;
	bool released = true;

	if (failing_allocations && lane == lanes)
		let_allocations_fail();
	while (released && !stopping) {
		unsigned int first = pick(lane, 2), one_device = announced && !pick(lane, 4);

		*near = (struct end){ .port = &ports[first], .peer = far };
		*far = (struct end){ .port = &ports[one_device ? first : !first], .peer = near };
		lane->type = types[pick(lane, 4)];
		if (create_end(lane, near) && create_end(lane, far) && connect_end(lane, near) &&
		    connect_end(lane, far))
			use_connection(lane);
		else
			usleep(20000);
		released = destroy_end(near);
		released &= destroy_end(far);
	}
	return NULL;
}

static void open_port(struct port *port, struct ibv_device **devices, const char *name, const char *gid_index)
{
	while (devices && *devices && strcmp(ibv_get_device_name(*devices), name))
		devices++;
	port->context = devices && *devices ? ibv_open_device(*devices) : NULL;
	port->pd = port->context ? ibv_alloc_pd(port->context) : NULL;
	port->gid_index = atoi(gid_index);
	if (!port->pd || ibv_query_gid(port->context, 1, port->gid_index, &port->gid))
		die("cannot open a device");
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (argc != 7)
		die("usage: churn SEED FAIL_ALLOCATIONS DEVICE GID_INDEX DEVICE GID_INDEX");
	setlinebuf(stdout);
	failing_allocations = atoi(argv[2]);
	open_port(&ports[0], devices, argv[3], argv[4]);
	open_port(&ports[1], devices, argv[5], argv[6]);
	for (int i = 0; i < LANES; i++) {
		lanes[i].seed = atoi(argv[1]) * LANES + i;
		if (pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]))
			die("cannot start a thread");
	}
	while (getchar() != EOF)
		;
	stopping = true;
	for (int i = 0; i < LANES; i++)
		pthread_join(lanes[i].thread, NULL);
	return 0;
}
