// SPDX-License-Identifier: GPL-2.0

#include <trace/events/ferrule.h>

void ferrule_shim_ferrule_post_send(const struct ib_device *device, u32 qpn, u32 opcode, u32 flags,
				    u32 length)
{
	trace_ferrule_post_send(device, qpn, opcode, flags, length);
}

void ferrule_shim_ferrule_post_recv(const struct ib_device *device, u32 qpn, u32 length)
{
	trace_ferrule_post_recv(device, qpn, length);
}

void ferrule_shim_ferrule_completion(const struct ib_device *device, u32 qpn, u32 opcode,
				     u32 status, u32 length)
{
	trace_ferrule_completion(device, qpn, opcode, status, length);
}

void ferrule_shim_ferrule_packet_sent(const struct ib_device *device, const u8 *packet, u32 length)
{
	trace_ferrule_packet_sent(device, packet, length);
}

void ferrule_shim_ferrule_packet_received(const struct ib_device *device, const u8 *packet,
					  u32 length)
{
	trace_ferrule_packet_received(device, packet, length);
}

void ferrule_shim_ferrule_qp_state(const struct ib_device *device, u32 qpn, u32 from, u32 to)
{
	trace_ferrule_qp_state(device, qpn, from, to);
}

void ferrule_shim_ferrule_teardown(const struct ib_device *device, u32 qpn, const char *step)
{
	trace_ferrule_teardown(device, qpn, step);
}
