// SPDX-License-Identifier: GPL-2.0
/* QPs that are never destroyed, with their timers running and their CQs armed. */
#include <linux/kmemleak.h>

#include "consumer.h"

#define OUTSTANDING 4
/* Eight of these outlast the slowest removal. */
#define ACK_TIMEOUT (SLOWNESS > 1 ? 22 : 20)

enum { RNR_ON_THE_WIRE, RNR_ON_ONE_DEVICE, RETRYING, LEAKS };

static struct pair *leaks[LEAKS];

static void announce(struct end *end)
{
	pr_info("%s: leaking QP %u\n", dev_name(&end->qp->device->dev), end->qp->qp_num);
}

void leak_qps(void)
{
	for (int kind = 0; kind < LEAKS; kind++) {
		struct pair *pair = create_pair(IB_QPT_RC, client,
						kind == RNR_ON_ONE_DEVICE ? client : server);

		leaks[kind] = pair;
		if (!pair)
			return;
		/* This excuses what the pair leads to, and nothing else. */
		kmemleak_not_leak(pair);
		pair->requester.ack_timeout = ACK_TIMEOUT;
		bring_up(&pair->requester);
		if (kind != RETRYING)
			bring_up(&pair->responder);
		arm(&pair->requester);
		for (int id = 0; id < OUTSTANDING; id++) {
			expect_eq(try_send(&pair->requester, id), 0);
			expect_eq(try_receive(&pair->requester, id), 0);
		}
		announce(&pair->requester);
		announce(&pair->responder);
	}
}

void test_leaks_wait(void)
{
	for_each(pair, leaks) {
		if (!expect(*pair))
			return;
		expect_eq(state_of(&(*pair)->requester), IB_QPS_RTS);
		expect(is_empty((*pair)->requester.send_cq));
	}
}

/* Posting and polling go straight to the driver. Other verbs would use what ib_core has freed. */
void test_leaks_are_dead(void)
{
	for_each(pair, leaks) {
		struct end *end = &(*pair)->requester;
		int callbacks;

		if (!expect(*pair))
			return;
		callbacks = atomic_read(&end->callbacks);
		arm(end);
		expect_eq(try_send(end, 0), -EINVAL);
		expect_eq(try_receive(end, 0), -EINVAL);
		msleep(20);
		expect(is_empty(end->send_cq) && is_empty(end->receive_cq));
		expect_eq(atomic_read(&end->callbacks), callbacks);
	}
}
