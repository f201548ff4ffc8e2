// SPDX-License-Identifier: GPL-2.0
/* Each module that fires a tracepoint tests its key in place, so all are exported. */

#define CREATE_TRACE_POINTS
#include <trace/events/ferrule.h>

EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_post_send);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_post_recv);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_completion);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_packet_sent);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_packet_received);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_qp_state);
EXPORT_TRACEPOINT_SYMBOL_GPL(ferrule_teardown);
