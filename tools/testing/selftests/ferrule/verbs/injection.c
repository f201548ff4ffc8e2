// SPDX-License-Identifier: GPL-2.0
/* Each fault of `ferrule inject` reaches a program as that of hardware would. */
#include <errno.h>
#include <stdlib.h>

#include "command.h"
#include "work.h"

#define LENGTH 64

static struct endpoint *connect_with(struct options options)
{
	struct endpoint *end = &connect_pair(options)->requester;

	/* An earlier case may have failed with a fault armed. */
	run_for(end, "ferrule inject $DEVICE clear");
	return end;
}

static struct endpoint *connect_reliably(void)
{
	return connect_with(default_options(IBV_QPT_RC));
}

static enum ibv_port_state port_state(struct endpoint *end)
{
	struct ibv_port_attr port;

	CHECK_EQ(ibv_query_port(end->context, 1, &port), 0);
	return port.state;
}

static void port_flap(const struct params *params)
{
	struct endpoint *end = connect_reliably();

	run_for(end, "ferrule inject $DEVICE port-flap --ms 60000");
	expect_event(end, IBV_EVENT_PORT_ERR);
	CHECK_EQ(port_state(end), IBV_PORT_DOWN);
	post(end, request_at(end, 1, IBV_WR_RDMA_WRITE, 0, LENGTH));
	settle();
	if (end->port.device != end->peer->port.device) {
		expect_empty(end->send_cq);
		check_memory(end->peer);
	}
	run_for(end, "ferrule inject $DEVICE port-flap --ms 20");
	expect_event(end, IBV_EVENT_PORT_ACTIVE);
	CHECK_EQ(port_state(end), IBV_PORT_ACTIVE);
	expect_success(end->send_cq, 1);
}

static void fatal_error(const struct params *params)
{
	struct endpoint *end = connect_reliably();

	post_receive(end, 1, 0, LENGTH);
	run_for(end, "ferrule inject $DEVICE fatal");
	expect_event(end, IBV_EVENT_DEVICE_FATAL);
	expect_flush(end->receive_cq, 1);
	CHECK_EQ(move_to(end, IBV_QPS_RESET), 0);
	CHECK_EQ(move_to_init(end), EIO);
	run_for(end, "ferrule inject $DEVICE clear");
	exchange(connect_reliably());
}

static void qp_error(const struct params *params)
{
	struct endpoint *end = connect_reliably(), *bystander = connect_reliably();

	post_receive(end, 1, 0, LENGTH);
	run_for(end, "ferrule inject $DEVICE --qp $QP qp-error");
	CHECK(expect_event(end, IBV_EVENT_QP_FATAL).element.qp == end->qp);
	expect_flush(end->receive_cq, 1);
	expect_why(end, "`ferrule inject` made it fail");
	exchange(bystander);
}

static void nth_status(const struct params *params)
{
	struct endpoint *end = connect_with(default_options(params->type));
	struct request requests[3];

	run_for(end, "ferrule inject $DEVICE status REM_OP_ERR --nth 3 --qp $QP");
	exchange(end);
	for (int i = 0; i < 3; i++)
		requests[i] = request_at(end, i, IBV_WR_SEND, GRH_SIZE, LENGTH);
	post_receive(end->peer, 0, GRH_SIZE, LENGTH);
	post_list(end, requests, 3);
	expect_success(end->send_cq, 0);
	expect_completion(end->send_cq, 1, IBV_WC_REM_OP_ERR);
	expect_flush(end->send_cq, 2);
	expect_why(end, "was made to fail by `ferrule inject` [REM_OP_ERR, wr_id 0x1]");
}

static void cq_overrun(const struct params *params)
{
	struct endpoint *end = connect_reliably();

	run_for(end, "ferrule inject $DEVICE --qp $QP cq-overrun");
	CHECK(expect_event(end, IBV_EVENT_CQ_ERR).element.cq == end->send_cq);
	expect_event(end, IBV_EVENT_QP_FATAL);
	CHECK_EQ(state_of(end), IBV_QPS_ERR);
}

static void rnr(const struct params *params)
{
	struct options options = default_options(IBV_QPT_RC);
	struct endpoint *end;

	options.rnr_retry = 2;
	/* With no retry there is no probe, which would use up one of the hidden receives. */
	options.retry_count = 0;
	end = connect_with(options);
	run_for(end->peer, "ferrule inject $DEVICE --qp $QP rnr --count 2");
	exchange(end);
	run_for(end->peer, "ferrule inject $DEVICE --qp $QP rnr --count 3");
	post_receive(end->peer, 1, 0, LENGTH);
	post(end, request_at(end, 1, IBV_WR_SEND, 0, LENGTH));
	expect_completion(end->send_cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}

/* A bit for each of 32 datagrams that has arrived. */
static uint32_t survivors(const char *injection)
{
	struct endpoint *end = connect_with(default_options(IBV_QPT_UD));
	uint32_t arrived = 0;
	struct ibv_wc wc;

	run_for(end->peer, injection);
	for (int i = 0; i < 32; i++) {
		struct request request = request_at(end, i, IBV_WR_SEND_WITH_IMM, 0, 1);

		request.wr.imm_data = i;
		post_receive(end->peer, i, GRH_SIZE, 1);
		post(end, request);
		expect_success(end->send_cq, i);
	}
	run_for(end->peer, "ferrule inject $DEVICE clear");
	settle();
	while (ibv_poll_cq(end->peer->receive_cq, 1, &wc) == 1)
		arrived |= 1u << wc.imm_data;
	return arrived;
}

static void seeded_loss(const struct params *params)
{
	uint32_t arrived = survivors("ferrule inject $DEVICE --qp $QP loss 50% --seed 1");

	CHECK(abs(__builtin_popcount(arrived) - 16) <= 8);
	CHECK_EQ(survivors("ferrule inject $DEVICE --qp $QP loss 50% --seed 1"), arrived);
	CHECK(survivors("ferrule inject $DEVICE --qp $QP loss 50% --seed 2") != arrived);
}

static void slow_flush(const struct params *params)
{
	struct endpoint *end = connect_reliably();
	double started;

	run_for(end, "ferrule inject $DEVICE --qp $QP slow-flush --ms 300");
	post_receive(end, 1, 0, LENGTH);
	started = now();
	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	expect_flush(end->receive_cq, 1);
	CHECK(now() - started >= 0.3);

	end = end->peer;
	run_for(end, "ferrule inject $DEVICE --qp $QP slow-flush --ms 60000");
	post_receive(end, 2, 0, LENGTH);
	CHECK_EQ(move_to(end, IBV_QPS_ERR), 0);
	CHECK_EQ(move_to(end, IBV_QPS_RESET), 0);
	expect_why(end, "it was not drained");
	run_for(end, "ferrule inject $DEVICE clear");
}

void add_injection_cases(void)
{
	const struct params none = {};

	add_case(port_flap, none, "a port flap");
	add_case(fatal_error, none, "a fatal error");
	add_case(qp_error, none, "a QP error");
	for_each(type, all_types)
		add_case(nth_status, (struct params){ *type }, "a status on the third %s request", type_name(*type));
	add_case(cq_overrun, none, "a CQ overrun");
	add_case(rnr, none, "RNR");
	add_case(slow_flush, none, "a slow flush");
	/* Within a device there are no packets. */
	if (requester_port.device != responder_port.device)
		add_case(seeded_loss, none, "seeded loss");
}
