/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ferrule

#if !defined(_TRACE_FERRULE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_FERRULE_H

#include <linux/tracepoint.h>
#include <linux/unaligned.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>
#include <trace/misc/rdma.h>

#define ferrule_show_state(state)						\
	__print_symbolic(state, { 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" },	\
			 { 3, "RTS" }, { 4, "SQD" }, { 5, "SQE" }, { 6, "ERR" })

#define ferrule_show_opcode(opcode)						\
	__print_symbolic(opcode, { 0, "WRITE" }, { 1, "WRITE_WITH_IMM" },	\
			 { 2, "SEND" }, { 3, "SEND_WITH_IMM" }, { 4, "READ" },	\
			 { 5, "CMP_AND_SWP" }, { 6, "FETCH_AND_ADD" },		\
			 { 7, "LOCAL_INV" }, { 8, "BIND_MW" },			\
			 { 9, "SEND_WITH_INV" }, { 11, "READ_WITH_INV" },	\
			 { 14, "FLUSH" }, { 15, "ATOMIC_WRITE" }, { 32, "REG_MR" })

/* A rename may change the name between the two passes of __string(). */
#define ferrule_device_field __array(char, device, IB_DEVICE_NAME_MAX)
#define ferrule_assign_device() strscpy_pad(__entry->device, device->name)

TRACE_EVENT(ferrule_post_send,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 opcode, u32 flags, u32 length),
	TP_ARGS(device, qpn, opcode, flags, length),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, qpn)
		__field(u32, opcode)
		__field(u32, flags)
		__field(u32, length)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->qpn = qpn;
		__entry->opcode = opcode;
		__entry->flags = flags;
		__entry->length = length;
	),
	TP_printk("%s qp=%u %s length=%u flags=%s", __entry->device, __entry->qpn,
		  ferrule_show_opcode(__entry->opcode), __entry->length,
		  __print_flags(__entry->flags, "|", { 1, "FENCE" }, { 2, "SIGNALED" },
				{ 4, "SOLICITED" }, { 8, "INLINE" }))
);

TRACE_EVENT(ferrule_post_recv,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 length),
	TP_ARGS(device, qpn, length),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, qpn)
		__field(u32, length)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->qpn = qpn;
		__entry->length = length;
	),
	TP_printk("%s qp=%u length=%u", __entry->device, __entry->qpn, __entry->length)
);

TRACE_EVENT(ferrule_completion,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 opcode, u32 status, u32 length),
	TP_ARGS(device, qpn, opcode, status, length),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, qpn)
		__field(u32, opcode)
		__field(u32, status)
		__field(u32, length)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->qpn = qpn;
		__entry->opcode = opcode;
		__entry->status = status;
		__entry->length = length;
	),
	TP_printk("%s qp=%u %s opcode=%u status=%s length=%u", __entry->device, __entry->qpn,
		  __entry->opcode & 128 ? "recv" : "send", __entry->opcode,
		  rdma_show_wc_status(__entry->status), __entry->length)
);

/* The packet starts with its 12-byte base transport header. */
DECLARE_EVENT_CLASS(ferrule_packet,
	TP_PROTO(const struct ib_device *device, const u8 *packet, u32 length),
	TP_ARGS(device, packet, length),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, opcode)
		__field(u32, dest_qpn)
		__field(u32, psn)
		__field(u32, length)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->opcode = packet[0];
		__entry->dest_qpn = get_unaligned_be24(packet + 5);
		__entry->psn = get_unaligned_be24(packet + 9);
		__entry->length = length;
	),
	TP_printk("%s opcode=0x%02x dest_qp=%u psn=%u length=%u", __entry->device,
		  __entry->opcode, __entry->dest_qpn, __entry->psn, __entry->length)
);

DEFINE_EVENT(ferrule_packet, ferrule_packet_sent,
	TP_PROTO(const struct ib_device *device, const u8 *packet, u32 length),
	TP_ARGS(device, packet, length)
);

DEFINE_EVENT(ferrule_packet, ferrule_packet_received,
	TP_PROTO(const struct ib_device *device, const u8 *packet, u32 length),
	TP_ARGS(device, packet, length)
);

TRACE_EVENT(ferrule_qp_state,
	TP_PROTO(const struct ib_device *device, u32 qpn, u32 from, u32 to),
	TP_ARGS(device, qpn, from, to),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, qpn)
		__field(u32, from)
		__field(u32, to)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->qpn = qpn;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("%s qp=%u %s -> %s", __entry->device, __entry->qpn,
		  ferrule_show_state(__entry->from), ferrule_show_state(__entry->to))
);

/* A step of a whole device has the QP number 0. */
TRACE_EVENT(ferrule_teardown,
	TP_PROTO(const struct ib_device *device, u32 qpn, const char *step),
	TP_ARGS(device, qpn, step),
	TP_STRUCT__entry(
		ferrule_device_field
		__field(u32, qpn)
		__string(step, step)
	),
	TP_fast_assign(
		ferrule_assign_device();
		__entry->qpn = qpn;
		__assign_str(step);
	),
	TP_printk("%s qp=%u %s", __entry->device, __entry->qpn, __get_str(step))
);

#endif

#include <trace/define_trace.h>
