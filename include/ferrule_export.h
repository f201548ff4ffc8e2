/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FERRULE_EXPORT_H
#define FERRULE_EXPORT_H

#include <linux/export.h>

/* Exports a symbol that another object of the module defines. */
#define FERRULE_EXPORT(sym) extern int sym; EXPORT_SYMBOL_GPL(sym)

#endif
