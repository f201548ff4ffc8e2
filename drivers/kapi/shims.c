// SPDX-License-Identifier: GPL-2.0
/* Linkable forms of inline functions and macros. Rust sees them without the prefix. */

#include <ferrule_bindings.h>

#include "shims/sync.c"
