// SPDX-License-Identifier: GPL-2.0
/* A consumer destroys a QP and frees its buffers without draining it. */
#include <linux/workqueue.h>

#include "consumer.h"

#define OUTSTANDING 16
#define BLOCKERS 12
#define BLOCK_MS (20 * (SLOWNESS > 1 ? 3 : 1))
#define ATTEMPTS 10
#define BYSTANDER_ID 777

static void fill_queues(struct end *end)
{
	for (int id = 0; id < OUTSTANDING; id++) {
		expect_eq(try_send(end, id), 0);
		expect_eq(try_receive(end, id), 0);
	}
}

/* The CQs are armed only now, so any callback is for a completion that came after destroy. */
static void expect_nothing_left(struct end *end)
{
	int callbacks;

	expect_eq(ib_req_notify_cq(end->send_cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS), 0);
	expect(is_empty(end->send_cq) && is_empty(end->receive_cq));
	callbacks = atomic_read(&end->callbacks);
	arm(end);
	msleep(20);
	expect(is_empty(end->send_cq) && is_empty(end->receive_cq));
	expect_eq(atomic_read(&end->callbacks), callbacks);
}

static void leaves_nothing(enum ib_qp_type type, enum ib_qp_state state)
{
	struct pair *pair = connect_pair(type);
	struct end *end = &pair->requester;

	if (!pair)
		return;
	fill_queues(end);
	/* The peer goes on sending to the buffers that are about to be freed. */
	for (int id = 0; id < 2 * OUTSTANDING; id++)
		expect_eq(try_send(end->peer, id), 0);
	move_to(end, state);
	if (state == IB_QPS_ERR) {
		guard(irqsave)();
		fill_queues(end);
	}
	destroy_qp(end);
	expect_nothing_left(end);
	destroy_pair(pair);
}

static void spares_other_qps(void)
{
	struct pair *pair = connect_pair(IB_QPT_RC);
	struct ib_qp_init_attr attr = { .cap = { 2, 2, 1, 1 }, .qp_type = IB_QPT_RC };
	struct end *end = &pair->requester, bystander;

	if (!pair)
		return;
	bystander = *end;
	attr.send_cq = attr.recv_cq = end->receive_cq;
	bystander.qp = ib_create_qp(end->pd, &attr);
	if (expect_created(bystander.qp)) {
		bring_up(&bystander);
		move_to(&bystander, IB_QPS_ERR);
		move_to(end, IB_QPS_ERR);
		for (int i = 0; i < 2; i++) {
			fill_queues(end);
			expect_eq(try_receive(&bystander, BYSTANDER_ID + i), 0);
		}
		destroy_qp(end);
		for (int i = 0; i < 2; i++)
			expect(expect_completion(end->receive_cq, BYSTANDER_ID + i,
						 IB_WC_WR_FLUSH_ERR).qp == bystander.qp);
		expect_nothing_left(end);
		ib_destroy_qp(bystander.qp);
	}
	destroy_pair(pair);
}

/* With its peer in RESET, the QP's retry timer is set for two seconds on. */
static void stops_its_timer(void)
{
	struct pair *pair = connect_pair(IB_QPT_RC);

	if (!pair)
		return;
	move_to(&pair->responder, IB_QPS_RESET);
	fill_queues(&pair->requester);
	destroy_qp(&pair->requester);
	expect_nothing_left(&pair->requester);
	destroy_pair(pair);
}

/* The blockers, then the victim. */
static struct pair *pairs[BLOCKERS + 1];

/* With interrupts off, the core can only queue work for these. */
static void post_to_each(struct work_struct *work)
{
	guard(irqsave)();
	for_each(pair, pairs)
		expect_eq(try_receive(&(*pair)->requester, 0), 0);
	expect_eq(try_send(&pairs[BLOCKERS]->requester, 0), 0);
}

static DECLARE_WORK(posting, post_to_each);

/*
 * Slow handlers keep CPU 1 busy, so that the calls of the victim's handlers are still queued
 * there when CPU 0 destroys it. Returns whether it came to that.
 */
static long destroy_behind_slow_handlers(void *unused)
{
	bool was_queued = false;

	for_each(pair, pairs) {
		*pair = connect_pair(IB_QPT_UD);
		if (!*pair)
			continue;
		move_to(&(*pair)->requester, IB_QPS_ERR);
		(*pair)->requester.handler_ms = BLOCK_MS;
		arm(&(*pair)->requester);
	}
	if (!failed) {
		struct end *victim = &pairs[BLOCKERS]->requester;
		struct end *last = &pairs[BLOCKERS - 1]->requester;
		int callbacks;

		queue_work_on(1, system_bh_wq, &posting);
		await(atomic_read(&pairs[0]->requester.callbacks));
		flush_work(&posting);
		destroy_end(victim);
		callbacks = atomic_read(&victim->callbacks);
		was_queued = !callbacks && !atomic_read(&last->callbacks);
		await(atomic_read(&last->callbacks));
		msleep(2 * BLOCK_MS);
		expect_eq(atomic_read(&victim->callbacks), callbacks);
	}
	for_each(pair, pairs)
		destroy_pair(*pair);
	return was_queued;
}

static void cancels_queued_work(void)
{
	bool was_queued = false;

	expect(cpu_online(0) && cpu_online(1));
	for (int i = 0; i < ATTEMPTS && !was_queued && !failed; i++)
		was_queued = work_on_cpu(0, destroy_behind_slow_handlers, NULL);
	expect(was_queued);
}

void test_destroy(void)
{
	const enum ib_qp_state states[] = { IB_QPS_RTS, IB_QPS_ERR };

	for_each(type, all_types) {
		for_each(state, states) {
			doing("destroying %s in state %d", type_name(*type), *state);
			leaves_nothing(*type, *state);
		}
	}
	doing("destroying one of two QPs on a CQ");
	spares_other_qps();
	doing("destroying a QP whose retry timer runs");
	stops_its_timer();
	doing("destroying a QP whose work is queued");
	cancels_queued_work();
}
