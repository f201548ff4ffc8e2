// SPDX-License-Identifier: GPL-2.0
/*
 * Writing "GROUP CLIENT SERVER" to the parameter `run` runs a group of cases between two
 * devices. The write fails if a case does, and the kernel's log says why.
 */
#include <linux/module.h>

#include "consumer.h"

static const struct {
	const char *name;
	void (*run)(void);
	bool needs_devices;
} groups[] = {
	{ "flush", test_flush, true },
	{ "destroy", test_destroy, true },
	{ "bad_requests", test_bad_requests, true },
	{ "registration", test_registration, true },
	{ "leak", leak_qps, true },
	{ "leaks_wait", test_leaks_wait },
	{ "leaks_are_dead", test_leaks_are_dead },
	{ "send_at_shutdown", send_at_shutdown, true },
};

struct ib_device *client, *server;
bool failed;

static char activity[160];
static unsigned int expectations;
static DEFINE_XARRAY(devices);
/* Holds a device's removal back while a group runs. */
static DEFINE_MUTEX(running);

void doing(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(activity, sizeof(activity), format, arguments);
	va_end(arguments);
}

bool expect_at(const char *file, int line, const char *what, long seen, long wanted)
{
	expectations++;
	if (seen != wanted && !failed) {
		pr_err("%s:%d: %s is %ld, not %ld (%s)\n", file, line, what, seen, wanted, activity);
		failed = true;
	}
	return seen == wanted;
}

static struct ib_device *find_device(const char *name)
{
	struct ib_device *device;
	unsigned long index;

	xa_for_each(&devices, index, device)
		if (!strcmp(dev_name(&device->dev), name))
			return device;
	return NULL;
}

static int run_group(const char *command, const struct kernel_param *parameter)
{
	char name[32], near[32], far[32];

	if (sscanf(command, "%31s %31s %31s", name, near, far) != 3)
		return -EINVAL;
	guard(mutex)(&running);
	client = find_device(near);
	server = find_device(far);
	for_each(group, groups) {
		if (strcmp(group->name, name))
			continue;
		if (group->needs_devices && !(client && server))
			return -ENODEV;
		failed = false;
		expectations = 0;
		doing("%s", name);
		group->run();
		return failed || !expectations ? -EIO : 0;
	}
	return -ENOENT;
}

static const struct kernel_param_ops run_ops = { .set = run_group };
module_param_cb(run, &run_ops, NULL, 0200);

static int add_device(struct ib_device *device)
{
	return xa_err(xa_store(&devices, device->index, device, GFP_KERNEL));
}

static void remove_device(struct ib_device *device, void *data)
{
	guard(mutex)(&running);
	xa_erase(&devices, device->index);
}

static struct ib_client consumer = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init consumer_init(void)
{
	return ib_register_client(&consumer);
}

static void __exit consumer_exit(void)
{
	cancel_send_at_shutdown();
	ib_unregister_client(&consumer);
}

module_init(consumer_init);
module_exit(consumer_exit);
MODULE_DESCRIPTION("An RDMA consumer that misbehaves, for Ferrule's selftests");
MODULE_LICENSE("GPL");
