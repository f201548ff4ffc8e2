// SPDX-License-Identifier: GPL-2.0

#include <ferrule_export.h>

#include "exports_generated.h"
