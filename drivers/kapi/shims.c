// SPDX-License-Identifier: GPL-2.0
/* Linkable forms of inline functions and macros. Rust sees them without the prefix. */

#include <ferrule_bindings.h>

#include "shims/consumer.c"
#include "shims/genl.c"
#include "shims/ib.c"
#include "shims/netdev.c"
#include "shims/paging.c"
#include "shims/skb.c"
#include "shims/socket.c"
#include "shims/sync.c"
#include "shims/trace.c"
