#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every opcode moves the right bytes.
source lib/test.sh

check_verbs transfers extended atomics stream
finish
