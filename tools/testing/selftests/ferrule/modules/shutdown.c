// SPDX-License-Identifier: GPL-2.0
/* Like a storage driver, this still needs its QP while the machine's devices shut down. */
#include <linux/platform_device.h>

#include "consumer.h"

static struct platform_device *device;
static struct pair *pair;

static void send_last_message(struct platform_device *unused)
{
	exchange(&pair->requester, 0);
	destroy_pair(pair);
	if (!failed)
		pr_info("sent a message during shutdown\n");
}

static int probe(struct platform_device *unused)
{
	return 0;
}

static struct platform_driver driver = {
	.driver.name = KBUILD_MODNAME,
	.shutdown = send_last_message,
};

void send_at_shutdown(void)
{
	if (!expect(!pair))
		return;
	pair = connect_pair(IB_QPT_RC);
	if (!pair)
		return;
	device = platform_create_bundle(&driver, probe, NULL, 0, NULL, 0);
	expect_created(device);
}

void cancel_send_at_shutdown(void)
{
	if (!IS_ERR_OR_NULL(device)) {
		platform_device_unregister(device);
		platform_driver_unregister(&driver);
	}
	destroy_pair(pair);
}
