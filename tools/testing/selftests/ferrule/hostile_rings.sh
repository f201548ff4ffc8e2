#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A program that overwrites its rings hurts only itself. FERRULE_SEED varies the damage.
# Also runs on the debug kernel.
source lib/test.sh

check_verbs hostile_rings
finish
